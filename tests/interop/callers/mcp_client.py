"""Lists the tools and calls them through the MCP SDK, 1.x or 2.x, like `clients/mcp.mjs`."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import mcp
from logs import warnings
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def connected(url: str, key: str, mode: str | None) -> AsyncIterator[tuple[Any, str]]:
    """Yields a client and the revision that it agreed on."""
    headers = {"Authorization": f"Bearer {key}"}
    if hasattr(mcp, "Client"):
        import httpx2

        async with httpx2.AsyncClient(headers=headers) as http:
            transport = streamable_http_client(url, http_client=http)
            async with mcp.Client(transport, **({"mode": mode} if mode else {})) as client:
                yield client, client.protocol_version
    else:
        import httpx

        async with (
            httpx.AsyncClient(headers=headers) as http,
            streamable_http_client(url, http_client=http) as (read, write, _),
            mcp.ClientSession(read, write) as session,
        ):
            yield session, (await session.initialize()).protocolVersion


def dump(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


async def call_tool(client: Any, call: dict[str, Any]) -> dict[str, Any]:
    progress = []

    async def note(_done: float, _total: float | None, message: str | None) -> None:
        progress.append(message)

    callback = note if call.get("progress") else None
    result = await client.call_tool(call["name"], call["arguments"], progress_callback=callback)
    return dump(result) | {"progress": progress}


async def main(url: str, key: str, calls: dict[str, Any], mode: str | None = None) -> Any:
    async with connected(url, key, mode) as (client, revision):
        tools, results = dump(await client.list_tools())["tools"], {}
        for label, call in calls.items():
            if "follows" in call:
                earlier = results[call["follows"]]["structuredContent"]
                call["arguments"]["conversation_id"] = earlier["conversation_id"]
            results[label] = await call_tool(client, call)
    return {"revision": revision, "tools": tools, "results": results, "warnings": warnings}


print(json.dumps(asyncio.run(main(**json.loads(sys.argv[1])))))
