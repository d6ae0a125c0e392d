"""Tools written with mcp 2.x, or with 1.x if that is installed."""

import asyncio
from importlib.metadata import version
from typing import Annotated

import uvicorn
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import JSONResponse

IS_CURRENT = not version("mcp").startswith("1.")
if IS_CURRENT:
    from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
else:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("docs")
cancelled: list[str] = []


class Sum(BaseModel):
    total: int


class Trip(BaseModel):
    city: str
    nights: int


@server.custom_route("/cancelled", methods=["GET"])
async def list_cancelled(_: Request) -> JSONResponse:
    return JSONResponse(cancelled)


@server.tool()
async def search(query: str, ctx: Context, limit: int = 3) -> str:
    """Searches the product's manuals."""
    if query == "throw":
        raise RuntimeError("out of order")
    await ctx.report_progress(1, 2)
    try:
        await asyncio.sleep(60 if query == "hang" else 0.05)
    except asyncio.CancelledError:
        cancelled.append(query)
        raise
    return f"mcp got: {query}"


@server.tool()
def add(a: int, b: int) -> Sum:
    """Adds two numbers."""
    return Sum(total=a + b)


@server.tool()
def whoami(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], ctx: Context
) -> str:
    """Tells who is calling."""
    return f"{ctx.request_context.request.headers.get('x-user')} in {region}"


if IS_CURRENT:

    def ask_for_trip() -> Elicit[Trip]:
        return Elicit("Tell me about the trip.", Trip)

    @server.tool()
    def book(wish: str, trip: Annotated[Trip, Resolve(ask_for_trip)]) -> str:
        """Books a hotel."""
        return f"{wish}: {trip.nights} nights in {trip.city}"


uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=0)
