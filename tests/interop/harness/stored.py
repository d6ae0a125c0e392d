"""Defines the contents of the fixtures in `stores/`. To create the fixtures for a new format:

    cd tests/interop && DECISION_ROUTER_BIN=... python -m harness.stored 8

The fixtures of a released format are never regenerated, because they represent users' stores.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import postgres
from harness.recorder import Call, Recorder, recording
from harness.router import Router, serving
from harness.waiting import PROMPTLY, within

FOLDER = Path(__file__).parents[1] / "stores"
# The agents are reached through a proxy, so that their URLs do not contain a temporary port.
HOST = "http://agents.invalid"
AGENTS: list[dict[str, Any]] = [
    {
        "name": "Météo 天気",
        "url": f"{HOST}/weather?user={{{{context.user}}}}",
        "description": "Weather forecasts",
        "examples": ["Will it rain tomorrow?", "How hot is it in Rome?"],
        "protocol": "http",
        "headers": {"x-api-key": "weather-secret"},
        "tags": ["public", "read-only"],
        "enabled": True,
        "activation_threshold": 0.35,
        "timeout_ms": 45000,
        "retries": 2,
        "method": "PUT",
        "body": {"q": "{{input}}", "nothing": None, "big": 2**70},
        "output_pointer": "/forecast",
    },
    {"name": "writer", "url": f"{HOST}/v1", "protocol": "openai", "model": "m", "enabled": False},
    {"name": "travel", "url": f"{HOST}/adk", "protocol": "adk", "app": "trips"},
    {
        "name": "search",
        "url": f"{HOST}/mcp",
        "description": "Searches documents",
        "protocol": "mcp",
        "tool": "find",
    },
    {"name": "billing", "url": f"{HOST}/billing", "protocol": "a2a"},
]
LEARNED = {"input": "Will it hail in Oslo?", "expected": ["Météo 天気"], "source": "model"}
FEEDBACK: list[dict[str, Any]] = [
    {"input": {"subject": "Mon séjour"}, "expected": ["travel", "billing"], "teach": True},
    {"input": "Sing a song", "expected": [], "teach": False},
]
CARD = {
    "name": "Billing",
    "description": "Invoices and currency conversion",
    "skills": [{"examples": ["Convert my balance"]}],
    "url": f"{HOST}/billing/rpc",
    "protocolVersion": "0.3.0",
}
TOOL = {"name": "find", "inputSchema": {"type": "object", "properties": {"q": {"type": "string"}}}}

# The A2A contexts that hold one task each, and the turns of that task.
TASKS = {"waiting": ["Convert my balance"], "completed": ["Convert my balance", "EUR"]}


def generated(agent: str) -> list[str]:
    return [f"Une question pour {agent}"]


def respond(call: Call) -> Any:
    """Acts as the agents' proxy, and replies on behalf of each agent and of the LLM."""
    path = call.path.removeprefix(HOST)
    if path == "/llm":
        agent = json.loads(call.body["messages"][-1]["content"])["agent"]
        content = json.dumps({"examples": generated(agent)})
        return {"choices": [{"message": {"content": content}}]}
    if path.startswith("/weather"):
        return {"forecast": "rain"}
    if call.method != "POST":
        return CARD if path.endswith("agent-card.json") else (405, {})
    reply = {"jsonrpc": "2.0", "id": call.body.get("id")}
    if path == "/billing/rpc":
        params = call.body["params"]
        answered = call.body["method"] == "tasks/get" or "taskId" in params["message"]
        state, text = ("completed", "Done") if answered else ("input-required", "Which currency?")
        message = {"role": "agent", "parts": [{"kind": "text", "text": text}]}
        status = {"state": state, "message": message}
        return reply | {"result": {"kind": "task", "id": "t1", "contextId": "c1", "status": status}}
    server = {"capabilities": {"tools": {}}, "serverInfo": {"name": "search", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", **server},
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": "found"}]},
    }
    if "id" not in call.body:
        return 202, {}
    if call.body["method"] not in results:
        return 400, reply | {"error": {"code": -32601, "message": "Method not found"}}
    return reply | {"result": results[call.body["method"]]}


def config(url: str, proxy: Recorder) -> dict[str, Any]:
    return {
        "server": {"agent_proxy": proxy.url, "record_inputs": True},
        # The second model stands in for a remote one.
        "models": [{"kind": "local", "learn": True}, {"kind": "local"}],
        "keys": [{"name": "ops", "key": "ops-key", "role": "admin"}],
        "store": {"url": url},
        # A century.
        "conversations": {"ttl_secs": 3_155_760_000},
        "decisions": {"persist": True, "ttl_secs": 3_155_760_000},
    }


def config_with_llm(url: str, proxy: Recorder) -> dict[str, Any]:
    return config(url, proxy) | {"llm": {"model": "writer", "url": f"{proxy.url}/llm"}}


def a2a(router: Router, method: str, **params: Any) -> Any:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    reply = router.http.post("/a2a", json=request, headers={"A2A-Version": "1.0"}).json()
    assert "result" in reply, reply
    return reply["result"]


def send(router: Router, text: str, **ids: str) -> dict[str, Any]:
    message = {"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}], **ids}
    return a2a(router, "SendMessage", message=message)["task"]


def _add_tasks(url: str) -> None:
    # These requests add no decisions or labels, so that those are the same in every format.
    unrecorded = {"models": [{"kind": "local"}], "decisions": {"ttl_secs": 3_155_760_000}}
    with (
        recording(respond) as proxy,
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), config_with_llm(url, proxy) | unrecorded) as router,
    ):
        for context, turns in TASKS.items():
            ids = {"contextId": context}
            for text in turns:
                ids["taskId"] = send(router, text, **ids)["id"]


def _fill(url: str) -> None:
    with (
        recording(respond) as proxy,
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), config_with_llm(url, proxy)) as router,
    ):
        for agent in AGENTS:
            router.register(**agent)
        within(PROMPTLY, lambda: '"generation"' not in router.http.get("/agents").text)
        router.route("Convert 12 dollars", agent="billing", conversation_id="chat-1")
        router.route(LEARNED["input"], context={"user": "u1"})
        for feedback in FEEDBACK:
            router.http.post("/feedback", json=feedback).raise_for_status()
        router.http.get("/learning")
    _add_tasks(url)


if __name__ == "__main__":
    sqlite = FOLDER / f"format-{int(sys.argv[1])}.sqlite"
    if sqlite.exists():
        sys.exit(f"{sqlite} is there already")
    _fill(f"sqlite://{sqlite}")
    with postgres.serving() as database:
        _fill(database.url())
        sqlite.with_suffix(".sql").write_text(database.dump(), encoding="utf-8")
