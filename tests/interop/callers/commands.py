"""Runs the commands that `harness.callers.A2aClient` writes to standard input, one a line.

Both versions of A2A report a task as {"id", "context", "state", "message", "answer"}. The last two
are lists of parts, in the form that an `http` agent gets: {"text"}, {"data"}, or {"file"} with
"name", "media_type", and "url" or "data".
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx
from logs import warnings

Json = dict[str, Any]
Perform = Callable[[httpx.AsyncClient, Json], AsyncIterator[Any]]


def serve(perform: Perform) -> None:
    async def run(command: Json) -> None:
        headers = {"Authorization": f"Bearer {command['key']}"}
        async with httpx.AsyncClient(headers=headers) as http:
            async for result in perform(http, command):
                print(json.dumps({"result": result}), flush=True)

    for line in sys.stdin:
        error = None
        warnings.clear()
        try:
            asyncio.run(run(json.loads(line)))
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"
        print(json.dumps({"error": error, "warnings": warnings}), flush=True)
