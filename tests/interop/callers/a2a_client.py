"""A client written with a2a-sdk 1.x. It reads the card anew for each command."""

from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import new_data_part
from a2a.server.tasks.task_manager import append_artifact_to_task
from commands import Json, serve
from google.protobuf.json_format import MessageToDict


def to_part(part: Json) -> types.Part:
    if "text" in part:
        return types.Part(text=part["text"])
    if "data" in part:
        return new_data_part(part["data"])
    file = part["file"]
    source = {"url": file["url"]} if "url" in file else {"raw": b64decode(file["data"])}
    return types.Part(filename=file["name"], media_type=file["media_type"], **source)


def from_part(part: types.Part) -> Json:
    if part.HasField("text"):
        return {"text": part.text}
    if part.HasField("data"):
        return {"data": MessageToDict(part.data)}
    source = {"url": part.url} if part.url else {"data": b64encode(part.raw).decode()}
    return {"file": {"name": part.filename, "media_type": part.media_type, **source}}


def view(task: types.Task) -> Json:
    state = types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")
    return {
        "id": task.id,
        "context": task.context_id,
        "state": state.lower().replace("_", "-"),
        "message": [from_part(part) for part in task.status.message.parts],
        "answer": [from_part(part) for artifact in task.artifacts for part in artifact.parts],
    }


async def follow(events: AsyncIterator[types.StreamResponse]) -> AsyncIterator[Json]:
    """Applies each update to the task, which this version leaves to its user."""
    task = (await anext(events)).task
    yield view(task)
    async for event in events:
        if event.HasField("artifact_update"):
            append_artifact_to_task(task, event.artifact_update)
        else:
            task.status.CopyFrom(event.status_update.status)
        yield view(task)


async def perform(http: httpx.AsyncClient, command: Json) -> AsyncIterator[Any]:
    config = ClientConfig(
        httpx_client=http, streaming=command["streaming"], polling=command.get("polling", False)
    )
    client = await create_client(command["url"], config)
    match command["method"]:
        case "skills":
            card = await A2ACardResolver(http, command["url"]).get_agent_card()
            yield {skill.name: skill.description for skill in card.skills}
        case "send":
            message = types.Message(
                message_id=str(uuid4()),
                role=types.Role.ROLE_USER,
                parts=map(to_part, command["parts"]),
                task_id=command.get("id"),
                context_id=command.get("context"),
            )
            request = types.SendMessageRequest(message=message)
            async for task in follow(client.send_message(request)):
                yield task
        case "subscribe":
            request = types.SubscribeToTaskRequest(id=command["id"])
            async for task in follow(client.subscribe(request)):
                yield task
        case "get":
            yield view(await client.get_task(types.GetTaskRequest(id=command["id"])))
        case "cancel":
            yield view(await client.cancel_task(types.CancelTaskRequest(id=command["id"])))
        case "list":
            page = await client.list_tasks(types.ListTasksRequest(**command["request"]))
            tasks = [view(task) for task in page.tasks]
            yield {"tasks": tasks, "next": page.next_page_token, "total": page.total_size}


serve(perform)
