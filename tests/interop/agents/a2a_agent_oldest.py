"""Agents written with a2a-sdk 0.2.8, with and without streaming, at /stream and /poll."""

from collections import Counter

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, TaskState, TextPart
from a2a.utils import new_task
from starlette.applications import Starlette
from starlette.routing import Mount

turns: Counter[str] = Counter()


class Counting(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input()
        if not context.current_task:
            await event_queue.enqueue_event(new_task(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        turns[context.context_id] += 1
        pieces = [f"turn {turns[context.context_id]}: ", text]
        if text == "convert":
            question = task.new_agent_message([TextPart(text="Which currency?")])
            await task.update_status(TaskState.input_required, question, final=True)
            return
        if text == "messages":
            for piece in pieces:
                await task.start_work(task.new_agent_message([TextPart(text=piece)]))
        else:
            await task.add_artifact([TextPart(text=piece) for piece in pieces])
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        raise NotImplementedError


def agent(mode: str) -> Mount:
    card = AgentCard(
        name="Counter",
        description="Counts turns",
        version="1.0.0",
        url="http://localhost:1/",
        capabilities=AgentCapabilities(streaming=mode == "stream"),
        defaultInputModes=["text/plain"],
        defaultOutputModes=["text/plain"],
        skills=[],
    )
    handler = DefaultRequestHandler(Counting(), InMemoryTaskStore())
    return Mount(f"/{mode}", A2AStarletteApplication(card, handler).build())


uvicorn.run(Starlette(routes=[agent("stream"), agent("poll")]), host="127.0.0.1", port=0)
