"""An agent written with fasta2a, for versions 0.6 and 2.1. Its worker only writes to the store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import uvicorn
from fasta2a import FastA2A, Worker
from fasta2a.broker import InMemoryBroker
from fasta2a.schema import Artifact, Message, TaskIdParams, TaskSendParams
from fasta2a.storage import InMemoryStorage


def tagged(kind: str, **fields: Any) -> Any:
    """Only version 0.6 names the kind of each object."""
    return {"kind": kind, **fields} if version("fasta2a").startswith("0.") else fields


class Counting(Worker[int]):
    async def run_task(self, params: TaskSendParams) -> None:
        text = params["message"]["parts"][0]["text"]
        turn = 1 + (await self.storage.load_context(params["context_id"]) or 0)
        await self.storage.update_context(params["context_id"], turn)
        answer = "Which currency?" if text == "convert" else f"turn {turn}: {text}"
        if text in ("convert", "messages"):
            parts = [tagged("text", text=answer)]
            message = tagged("message", role="agent", message_id=str(uuid4()), parts=parts)
            state = "input-required" if text == "convert" else "completed"
            await self.storage.update_task(params["id"], state, new_messages=[message])
        else:
            await self.storage.update_task(params["id"], "completed", self.build_artifacts(answer))

    async def cancel_task(self, params: TaskIdParams) -> None:
        raise NotImplementedError

    def build_message_history(self, history: list[Message]) -> list[Message]:
        return history

    def build_artifacts(self, result: str) -> list[Artifact]:
        return [Artifact(artifact_id=str(uuid4()), parts=[tagged("text", text=result)])]


storage, broker = InMemoryStorage(), InMemoryBroker()


@asynccontextmanager
async def lifespan(app: FastA2A) -> AsyncIterator[None]:
    async with app.task_manager, Counting(broker, storage).run():
        yield


uvicorn.run(FastA2A(storage=storage, broker=broker, lifespan=lifespan), host="127.0.0.1", port=0)
