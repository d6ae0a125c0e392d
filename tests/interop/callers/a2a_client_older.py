"""A client written with a2a-sdk 0.3. It reads the card anew for each command."""

from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from commands import Json, serve


def to_part(part: Json) -> types.Part:
    if "text" in part:
        return types.Part(types.TextPart(text=part["text"]))
    if "data" in part:
        return types.Part(types.DataPart(data=part["data"]))
    file = part["file"]
    source = {"uri": file["url"]} if "url" in file else {"bytes": file["data"]}
    labels = {"name": file["name"], "mime_type": file["media_type"]}
    return types.Part(types.FilePart(file=labels | source))


def from_part(part: types.Part) -> Json:
    if part.root.kind == "text":
        return {"text": part.root.text}
    if part.root.kind == "data":
        return {"data": part.root.data}
    file = part.root.file
    source = {"url": file.uri} if isinstance(file, types.FileWithUri) else {"data": file.bytes}
    return {"file": {"name": file.name, "media_type": file.mime_type, **source}}


def view(task: types.Task) -> Json:
    message, artifacts = task.status.message, task.artifacts or []
    return {
        "id": task.id,
        "context": task.context_id,
        "state": task.status.state.value,
        "message": [from_part(part) for part in (message.parts if message else [])],
        "answer": [from_part(part) for artifact in artifacts for part in artifact.parts],
    }


async def perform(http: httpx.AsyncClient, command: Json) -> AsyncIterator[Any]:
    config = ClientConfig(
        httpx_client=http, streaming=command["streaming"], polling=command.get("polling", False)
    )
    card = await A2ACardResolver(http, command["url"]).get_agent_card()
    client = ClientFactory(config).create(card)
    match command["method"]:
        case "skills":
            yield {skill.name: skill.description for skill in card.skills}
        case "send":
            message = types.Message(
                message_id=str(uuid4()),
                role=types.Role.user,
                parts=[to_part(part) for part in command["parts"]],
                task_id=command.get("id"),
                context_id=command.get("context"),
            )
            async for task, _ in client.send_message(message):
                yield view(task)
        case "subscribe":
            async for task, _ in client.resubscribe(types.TaskIdParams(id=command["id"])):
                yield view(task)
        case "get":
            yield view(await client.get_task(types.TaskQueryParams(id=command["id"])))
        case "cancel":
            yield view(await client.cancel_task(types.TaskIdParams(id=command["id"])))


serve(perform)
