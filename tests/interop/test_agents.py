"""Tests of the router with agents that are written with the official SDKs, and with Ollama.

The agents are in `agents/`. Each echoes its input, except for a few words such as "fail".
"""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from harness import installs
from harness.processes import running

AGENTS = Path(__file__).parent / "agents"
A2A_VARIANTS = [
    f"{sdk}/{binding}-{mode}"
    for sdk in ("a2a", "a2a-older")
    for binding in ("rpc", "rest")
    for mode in ("stream", "poll")
]
each_a2a = pytest.mark.parametrize("variant", A2A_VARIANTS)
each_adk = pytest.mark.parametrize(
    ("peer", "fields"),
    [("adk", {"protocol": "adk", "app": "echo"}), ("adk-a2a", {"protocol": "a2a"})],
)
each_mcp = pytest.mark.parametrize("sdk", ["mcp", "mcp-older"])


@pytest.fixture(scope="module")
def peers():
    """Yields the URL of each server. They are installed and started in parallel."""
    suffixes = ["", "-older", "-oldest", "-fasta2a", "-adk"]
    files = [AGENTS / f"requirements{suffix}.txt" for suffix in suffixes]
    with ThreadPoolExecutor() as pool:
        current, older, oldest, fasta2a, adk = pool.map(installs.venv, files)
    in_memory = ["--session_service_uri=memory://", "--artifact_service_uri=memory://"]
    commands = {
        "a2a": [current / "python", "a2a_agent.py"],
        "a2a-older": [older / "python", "a2a_agent_older.py"],
        "a2a-oldest": [oldest / "python", "a2a_agent_oldest.py"],
        "fasta2a": [fasta2a / "python", "fasta2a_agent.py"],
        "fasta2a-older": [oldest / "python", "fasta2a_agent.py"],
        "mcp": [current / "python", "mcp_server.py"],
        "mcp-older": [older / "python", "mcp_server.py"],
        "adk": [adk / "adk", "api_server", "--host=127.0.0.1", "--port=0", *in_memory, "adk_apps"],
        "adk-a2a": [adk / "python", "adk_over_a2a.py"],
    }
    with ExitStack() as stack:
        started = {
            name: stack.enter_context(running(c, cwd=AGENTS)) for name, c in commands.items()
        }
        ready = r"Uvicorn running on (http://127\.0\.0\.1:\d+)"
        yield {name: process.wait_for(ready)[1] for name, process in started.items()}


@pytest.fixture
def router(start_router, start_recorder):
    """A router whose model says yes to every agent."""

    def agree(call):
        return {"answers": {id: {"type": "noul", "noul": 0.9} for id in call.body["questions"]}}

    return start_router(
        models=[{"kind": "systemone", "url": start_recorder(agree).url, "model": "m"}]
    )


@pytest.fixture
def a2a(router, peers, variant):
    """The router, with one A2A agent."""
    sdk, path = variant.split("/")
    router.register("billing", f"{peers[sdk]}/{path}", protocol="a2a")
    return router


def add_tool(router, url, tool, **fields):
    return router.register(tool, f"{url}/mcp", protocol="mcp", tool=tool, **fields)


def streamed(router, text, **fields):
    """Returns each agent's deltas, and the whole reply."""
    reply = router.http.post("/route", json={"input": text, "stream": True, **fields})
    deltas, event = {}, None
    for line in reply.text.splitlines():
        field, _, value = line.partition(": ")
        if field == "event":
            event = value
        elif field == "data" and event == "delta":
            delta = json.loads(value)
            deltas.setdefault(delta["agent"], []).append(delta["text"])
        elif field == "data" and event == "done":
            return deltas, json.loads(value)
    pytest.fail(reply.text)


def failure(router, text, **fields):
    reply = router.http.post("/route", json={"input": text, **fields})
    assert reply.status_code in (502, 504), reply.text
    return reply.json()["results"][0]["error"]


def eventually(condition):
    """Waits for something that the router does after replying. pytest's timeout ends the wait."""
    while not condition():
        time.sleep(0.02)


def assert_a_timeout_cancels(router, url):
    def cancelled():
        return len(httpx.get(f"{url}/cancelled").json())

    before = cancelled()
    assert failure(router, "hang", timeout_ms=1500)["code"] == "agent_timeout"
    eventually(lambda: cancelled() == before + 1)


def test_one_request_reaches_four_agents_of_four_protocols(router, peers, ollama):
    router.register("billing", f"{peers['a2a']}/rpc-stream", protocol="a2a")
    router.register("weather", peers["adk"], protocol="adk", app="echo")
    add_tool(router, peers["mcp"], "search")
    router.register("chat", f"{ollama.url}/v1", protocol="openai", model=ollama.model)
    text = "Say hello."
    deltas, reply = streamed(router, text, activation_threshold=0.5)
    assert {agent: "".join(pieces) for agent, pieces in deltas.items()} == reply["output"]
    for each in (reply, router.route(text, activation_threshold=0.5)):
        assert each["status"] == "ok"
        assert each["output"].pop("chat").strip()
        assert each["output"] == {
            "billing": f"a2a got: {text}",
            "weather": f"adk turn 1: {text}",
            "search": f"mcp got: {text}",
        }


def test_discovered_descriptions_are_enough_to_route(start_router, peers):
    router = start_router()
    agents = [
        {"protocol": "a2a", "url": f"{peers['a2a']}/rpc-stream"},
        {"protocol": "a2a", "url": peers["adk-a2a"]},
        {"protocol": "mcp", "url": f"{peers['mcp']}/mcp", "tool": "search"},
    ]
    assert router.http.post("/agents", json=agents).status_code == 201
    assert router.http.get("/agents/Billing Desk").json()["examples"] == ["I paid twice"]
    for text, name in [
        ("Please refund my last invoice", "Billing Desk"),
        ("Will it rain in Oslo tomorrow?", "echo"),
        ("Where in the manual is the setup described?", "search"),
    ]:
        reply = router.route(text)
        assert reply["decision"]["selected"] == [name]
        assert reply["output"].endswith(text)


@each_a2a
def test_a2a_tasks_messages_and_data_are_outputs(a2a):
    assert a2a.route("hi")["output"] == "a2a got: hi"
    assert "".join(streamed(a2a, "hi")[0]["billing"]) == "a2a got: hi"
    assert a2a.route("message")["output"] == "just a message"
    assert a2a.route("data")["output"] == {"refund": "R-17"}
    assert failure(a2a, "fail")["message"] == "billing: its task failed: no funds"
    assert failure(a2a, "throw")["code"] in ("agent_error", "bad_reply")


@each_a2a
def test_an_answer_returns_to_the_a2a_task_that_asked(a2a):
    for text in ("convert", "pardon?"):
        reply = a2a.route(text, conversation_id="c")
        assert (reply["status"], reply["output"]) == ("input_required", "Which currency?")
    assert a2a.route("EUR", conversation_id="c")["output"] == "converted to EUR"
    assert a2a.route("hi", conversation_id="c")["output"] == "a2a got: hi"


@each_a2a
def test_an_a2a_task_is_cancelled_when_time_runs_out(a2a, peers, variant):
    assert_a_timeout_cancels(a2a, peers[variant.split("/")[0]])


@pytest.mark.parametrize(
    "variant", ["a2a-oldest/stream", "a2a-oldest/poll", "fasta2a/", "fasta2a-older/"]
)
@pytest.mark.parametrize("stream", [False, True])
def test_other_a2a_servers_answer_and_ask_turn_after_turn(a2a, stream):
    for text, status, output in [
        ("hi", "ok", "turn 1: hi"),
        ("messages", "ok", "turn 2: messages"),
        ("convert", "input_required", "Which currency?"),
        ("EUR", "ok", "turn 4: EUR"),
    ]:
        if stream:
            deltas, reply = streamed(a2a, text, conversation_id="c")
            assert "".join(deltas["billing"]) == output
        else:
            reply = a2a.route(text, conversation_id="c")
        assert (reply["status"], reply["output"]) == (status, output)
        assert "warnings" not in reply["results"][0]


@each_adk
def test_an_adk_agent_answers_once_without_its_thoughts_and_remembers(router, peers, peer, fields):
    router.register("sky", peers[peer], **fields)
    assert router.route("weather")["output"] == "adk turn 2: rain in Oslo"
    assert failure(router, "throw")["code"] == "agent_error"
    assert router.route("one", conversation_id="c")["output"] == "adk turn 1: one"
    deltas, reply = streamed(router, "two", conversation_id="c")
    assert "".join(deltas["sky"]) == reply["output"] == "adk turn 2: two"
    assert router.route("one", conversation_id="d")["output"] == "adk turn 1: one"


@each_adk
def test_an_adk_agent_that_is_blocked_or_waits_for_confirmation_fails(router, peers, peer, fields):
    router.register("sky", peers[peer], **fields)
    for text, cause in [("SAFETY", "SAFETY"), ("refund", 'confirmation of its tool "refund"')]:
        error = failure(router, text)
        assert error["code"] == "agent_error"
        assert cause in error["message"]
        stream = router.http.post("/route", json={"input": text, "stream": True}).text
        assert "event: error" in stream
        assert json.dumps(error["message"]) in stream


@each_adk
def test_an_adk_agents_image_and_token_limit_reach_the_result(router, peers, peer, fields):
    router.register("sky", peers[peer], **fields)
    for reply in (router.route("image"), streamed(router, "image")[1]):
        assert reply["results"][0]["files"] == [{"media_type": "image/png", "data": "+/8="}]
    for reply in (router.route("MAX_TOKENS"), streamed(router, "MAX_TOKENS")[1]):
        assert (reply["output"], reply["results"][0]["truncated"]) == ("Once upon", True)


def test_an_adk_call_outside_a_conversation_leaves_nothing_for_the_next(router, peers):
    router.register("sky", peers["adk"], protocol="adk", app="echo")
    assert streamed(router, "hi")[0] == {"sky": ["adk turn 1: ", "hi"]}
    assert "out of order" in failure(router, "throw")["message"]
    for _ in range(2):
        *_, user, earlier_card = router.route("save_card")["output"].split()
        assert earlier_card == "None"
    sessions = f"{peers['adk']}/apps/echo/users/{user}/sessions"
    eventually(lambda: httpx.get(sessions).json() == [])


def test_deleting_a_conversation_deletes_its_adk_session(router, peers):
    router.register("sky", peers["adk"], protocol="adk", app="echo")
    *_, user, _ = router.route("save_card", conversation_id="c")["output"].split()
    sessions = f"{peers['adk']}/apps/echo/users/{user}/sessions"
    assert len(httpx.get(sessions).json()) == 1
    assert router.http.delete("/conversations/c").status_code == 204
    assert httpx.get(sessions).json() == []


@each_mcp
def test_concurrent_mcp_calls_each_get_their_own_answer(router, peers, sdk):
    assert (
        add_tool(router, peers[sdk], "search")["description"] == "Searches the product's manuals."
    )
    texts = [f"question {number}" for number in range(8)]
    with ThreadPoolExecutor(len(texts)) as pool:
        outputs = [reply["output"] for reply in pool.map(router.route, texts)]
    assert outputs == [f"mcp got: {text}" for text in texts]
    assert failure(router, "throw")["message"].startswith("search: its tool failed")


@each_mcp
def test_an_mcp_tool_with_typed_arguments_needs_a_body(router, peers, sdk):
    agent = {"protocol": "mcp", "url": f"{peers[sdk]}/mcp", "tool": "add"}
    refusal = router.http.post("/agents", json=agent)
    assert refusal.status_code == 422
    assert "add(a, b)" in refusal.text
    add_tool(router, peers[sdk], "add", body={"a": "{{input.n}}", "b": 1}, output_pointer="/total")
    assert router.route({"n": 2})["output"] == 3


@each_mcp
def test_an_mcp_call_carries_its_own_headers(router, peers, sdk):
    add_tool(router, peers[sdk], "whoami", headers={"x-user": "{{context.user}}"})
    for user in ("ann", "bob"):
        assert router.route("Köln", context={"user": user})["output"] == f"{user} in Köln"


@each_mcp
def test_an_mcp_tool_is_cancelled_when_time_runs_out(router, peers, sdk):
    add_tool(router, peers[sdk], "search")
    assert_a_timeout_cancels(router, peers[sdk])


def test_an_mcp_tools_form_is_filled_in_turn_by_turn(router, peers):
    add_tool(router, peers["mcp"], "book")
    replies = [router.route(text, conversation_id="c") for text in ("a hotel", "Oslo", "2")]
    assert [(reply["status"], reply["output"]) for reply in replies] == [
        ("input_required", "Tell me about the trip.\nCity?"),
        ("input_required", "Tell me about the trip.\nNights? (a whole number)"),
        ("ok", "a hotel: 2 nights in Oslo"),
    ]


def test_ollama_streams_token_by_token_and_explains_its_errors(router, ollama):
    url = f"{ollama.url}/v1/chat/completions"
    router.register("chat", url, protocol="openai", model=ollama.model)
    deltas, reply = streamed(router, "Name three colours.")
    assert len(deltas["chat"]) > 1
    assert "".join(deltas["chat"]) == reply["output"]
    router.register("absent", url, protocol="openai", model="absent")
    error = failure(router, "hi", agent="absent")
    assert (error["status"], "not found" in error["message"]) == (404, True)
