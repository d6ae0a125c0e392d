"""Hooks that get schemathesis past the router's initial validation.

It cannot guess the one agent URL that is allowed, or the name of anything stored. So three in four
of the values that it generates are replaced, and the rest exercise the validation itself.
"""

import os
from typing import Any

import schemathesis

# The name of an agent and the id of a conversation, both of which the test creates.
STORED = "stored"
# The document describes a JSON-RPC request only as an object, so these give it a method.
RPC_CALLS = {
    "/mcp": ("tools/call", {"name": "ask", "arguments": {"request": "Hello"}}),
    "/a2a": ("SendMessage", {"message": {"parts": [{"text": "Hello"}]}}),
}


def _to_replace(value: Any) -> bool:
    return isinstance(value, str) and len(value) % 4 != 1


@schemathesis.hook
def map_body(_context: schemathesis.HookContext, body: Any) -> Any:
    for agent in body if isinstance(body, list) else [body]:
        if isinstance(agent, dict) and _to_replace(agent.get("url")):
            agent["url"] = os.environ["AGENT_URL"]
    return body


@schemathesis.hook
def map_path_parameters(context: schemathesis.HookContext, values: Any) -> Any:
    if not values or context.operation.method.upper() == "DELETE":
        return values
    return {name: STORED if _to_replace(value) else value for name, value in values.items()}


@schemathesis.hook
def before_call(_context: schemathesis.HookContext, case: schemathesis.Case, _kwargs: Any) -> None:
    # An empty object is left to exercise the check of the headers.
    if case.path not in RPC_CALLS or not isinstance(case.body, dict) or not case.body:
        return
    case.headers["Accept"] = "application/json, text/event-stream"
    if _to_replace(str(case.body)) and "jsonrpc" not in case.body:
        method, params = RPC_CALLS[case.path]
        case.body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | case.body}
