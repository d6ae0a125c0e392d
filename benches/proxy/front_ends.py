"""The calls through `/mcp` and `/a2a`, each beside the call to `/route` that stores the same."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.request import Request, urlopen

import rig
from rig import Server

SHORT = "I was charged twice for my subscription this month"
LONG = "A line of a long report.\n" * 4000
MCP_REVISION = "2026-07-28"


@dataclass
class Call:
    path: str
    body: dict[str, Any]
    # What a successful reply contains. JSON-RPC reports a failure with the status 200.
    success: str
    headers: dict[str, str] = field(default_factory=dict)

    def check(self, router: Server) -> None:
        headers = {"Content-Type": "application/json", **self.headers}
        headers.pop("Idempotency-Key", None)
        body = json.dumps(self.body).encode()
        with urlopen(Request(router.url + self.path, body, headers)) as it:
            reply = it.read().decode()
        if self.success not in reply:
            raise RuntimeError(reply)

    def cost(self, router: Server) -> float:
        """Returns the router's CPU time for one call, in microseconds."""
        before = router.cpu_seconds()
        load = rig.wrk(router, self.body, 2, 8, path=self.path, headers=self.headers)
        return (router.cpu_seconds() - before) / load.requests * 1e6


def route(text: str, headers: dict[str, str] | None = None, **fields: Any) -> Call:
    return Call("/route", {"input": text, **fields}, '"status":"ok"', headers or {})


def rpc(method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def tool(name: str, text: str) -> Call:
    meta = {
        "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_REVISION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": name,
    }
    body = rpc("tools/call", {"name": name, "arguments": {"request": text}, "_meta": meta})
    return Call("/mcp", body, '"isError":false', headers)


def message(method: str, text: str) -> Call:
    sent = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}
    return Call("/a2a", rpc(method, {"message": sent}), "TASK_STATE_COMPLETED")


def pairs() -> dict[str, tuple[Call, Call]]:
    """`ask` begins a conversation, and a task is also a stored run."""
    key, new = {"Idempotency-Key": "<n>"}, {"conversation_id": "<n>"}
    return {
        "`ask`": (tool("ask", SHORT), route(SHORT, None, **new)),
        "`ask`, 100 KB": (tool("ask", LONG), route(LONG, None, **new)),
        "`find_agents`": (tool("find_agents", SHORT), route(SHORT, dry_run=True)),
        "`SendMessage`": (message("SendMessage", SHORT), route(SHORT, key, **new)),
        "`SendMessage`, 100 KB": (message("SendMessage", LONG), route(LONG, key, **new)),
        "`SendStreamingMessage`": (
            message("SendStreamingMessage", SHORT),
            route(SHORT, key, stream=True, **new),
        ),
    }
