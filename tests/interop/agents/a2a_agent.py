"""Agents written with a2a-sdk 1.x.

Each binding is served with and without streaming, at /{rpc,rest}-{stream,poll}.
"""

import asyncio

import uvicorn
from a2a.helpers import new_data_part, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Part
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

cancelled: list[str] = []


class Billing(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        text = context.get_user_input()
        if text == "throw":
            raise RuntimeError("out of order")
        if text == "message":
            await event_queue.enqueue_event(new_text_message("just a message"))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if text == "fail":
            await task.failed(task.new_agent_message([Part(text="no funds")]))
        elif text in ("convert", "pardon?"):
            await task.requires_input(task.new_agent_message([Part(text="Which currency?")]))
        elif text == "data":
            await task.add_artifact([new_data_part({"refund": "R-17"})])
            await task.complete()
        else:
            start = "converted to " if context.current_task else "a2a got: "
            await task.add_artifact([Part(text=start)], artifact_id="reply")
            await asyncio.sleep(60 if text == "hang" else 0.05)
            await task.add_artifact([Part(text=text)], artifact_id="reply", append=True)
            await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def agent(binding: str, mode: str) -> Mount:
    interface = AgentInterface(
        # Like many real cards, this one advertises an address that works only on its own machine.
        url="http://localhost:1/",
        protocol_binding={"rpc": "JSONRPC", "rest": "HTTP+JSON"}[binding],
        protocol_version="1.0",
    )
    skill = AgentSkill(
        id="refund", name="refund", description="Refunds", tags=[], examples=["I paid twice"]
    )
    card = AgentCard(
        name="Billing Desk",
        description="Invoices and payments",
        version="1.0.0",
        supported_interfaces=[interface],
        capabilities=AgentCapabilities(streaming=mode == "stream"),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[skill],
    )
    handler = DefaultRequestHandler(Billing(), InMemoryTaskStore(), card)
    routes = (
        create_rest_routes(handler) if binding == "rest" else create_jsonrpc_routes(handler, "/")
    )
    return Mount(f"/{binding}-{mode}", routes=[*create_agent_card_routes(card), *routes])


agents = [agent(binding, mode) for binding in ("rpc", "rest") for mode in ("stream", "poll")]
app = Starlette(routes=[Route("/cancelled", lambda _: JSONResponse(cancelled)), *agents])
uvicorn.run(app, host="127.0.0.1", port=0)
