"""A call through each front end, with the test of its reply."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

QUESTION = "I was charged twice for my subscription this month"
MCP_REVISION = "2026-07-28"

Test = Callable[[str], bool]
JsonPath = tuple[str | int, ...]


@dataclass
class Call:
    """`<n>` in the body or a header stands for a number that differs in each call."""

    path: str
    # A call without a body is a GET.
    body: Any = None
    # The status is not enough: streams and JSON-RPC report a failure with 200.
    test: Test = lambda _: True
    headers: dict[str, str] = field(default_factory=dict)
    method: str = "POST"


def find(value: Any, path: JsonPath) -> Any:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def answers(answer: str, success: str, path: JsonPath, stream: bool) -> Test:
    """Tests that a reply contains `success`, and it or its events have the answer at `path`."""

    def test(reply: str) -> bool:
        documents = [reply]
        if stream:
            documents = [it[6:] for it in reply.splitlines() if it.startswith("data: {")]
        text = "".join(find(json.loads(it), path) or "" for it in documents)
        # An A2A stream repeats the whole answer after its pieces.
        return success in reply and text.endswith(answer)

    return test


def route(
    text: str, answer: str = "", stream: bool = False, stored_run: bool = False, **fields: Any
) -> Call:
    test = answers(answer, '"status":"ok"', ("text",) if stream else ("output",), stream)
    headers = {"Idempotency-Key": "<n>"} if stored_run else {}
    return Call("/route", {"input": text, "stream": stream, **fields}, test, headers)


def dry_run(text: str) -> Call:
    def test(reply: str) -> bool:
        decision = json.loads(reply)["decision"]
        return decision["reason"] == "model" and len(decision["selected"]) == 1

    return Call("/route", {"input": text, "dry_run": True}, test)


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def chat(messages: list[Any], answer: str = "", stream: bool = False) -> Call:
    path = ("choices", 0, "delta" if stream else "message", "content")
    test = answers(answer, '"finish_reason":"stop"', path, stream)
    body = {"model": "router", "messages": messages, "stream": stream}
    return Call("/v1/chat/completions", body, test)


def response(messages: list[Any], answer: str = "", stream: bool = False) -> Call:
    path = ("delta",) if stream else ("output", 0, "content", 0, "text")
    test = answers(answer, "response.completed" if stream else '"completed"', path, stream)
    return Call("/v1/responses", {"model": "router", "input": messages, "stream": stream}, test)


def rpc(method: str, params: dict[str, Any]) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def tool(name: str, arguments: dict[str, str], test: Test, progress: bool = False) -> Call:
    meta = {
        "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
        **({"progressToken": 1} if progress else {}),
    }
    headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_REVISION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": name,
    }
    body = rpc("tools/call", {"name": name, "arguments": arguments, "_meta": meta})
    return Call("/mcp", body, test, headers)


def ask(text: str, answer: str = "", stream: bool = False, **arguments: str) -> Call:
    """MCP's stream has progress reports, and then the answer in one piece."""
    test = answers(answer, '"isError":false', ("result", "structuredContent", "answer"), stream)
    return tool("ask", {"request": text, **arguments}, test, progress=stream)


def find_agents(text: str) -> Call:
    def test(reply: str) -> bool:
        return len(json.loads(reply)["result"]["structuredContent"]["selected"]) == 1

    return tool("find_agents", {"request": text}, test)


def message(text: str, answer: str = "", stream: bool = False, **fields: str) -> Call:
    sent = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}], **fields}
    artifact = ("artifactUpdate", "artifact") if stream else ("task", "artifacts", 0)
    path = ("result", *artifact, "parts", 0, "text")
    body = rpc("SendStreamingMessage" if stream else "SendMessage", {"message": sent})
    return Call("/a2a", body, answers(answer, "TASK_STATE_COMPLETED", path, stream))
