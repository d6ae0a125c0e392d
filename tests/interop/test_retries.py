"""Tests that real clients with their default retries, and replicas, make an agent act only once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from harness import node
from harness.link import linking
from harness.waiting import PROMPTLY, within

MESSAGES = [{"role": "user", "content": "File a ticket"}]
# The time after which an impatient client gives up. The router must reach the agent before that.
TIMEOUT_MS = 1500
OPENAI_CLIENTS = ["openai-python", "openai-js"]

each_client = pytest.mark.parametrize("client", [*OPENAI_CLIENTS, "vercel-5", "vercel-6"])
both_apis = pytest.mark.parametrize("api", ["chat", "responses"])
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def release():
    return threading.Event()


@pytest.fixture
def desk(start_recorder, release):
    """Serves `/failing`, and `/slow`, which answers once `release` is set."""

    def respond(call):
        if call.path == "/failing":
            return 500, "it broke"
        release.wait()
        return "Ticket filed"

    yield start_recorder(respond)
    release.set()


@pytest.fixture
def replica(start_router, desk):
    agents = [
        {"name": "slow", "url": f"{desk.url}/slow"},
        {"name": "safe-slow", "url": f"{desk.url}/slow", "retries": 1},
        {"name": "timed-out", "url": f"{desk.url}/slow", "timeout_ms": 500},
        {"name": "failing", "url": f"{desk.url}/failing"},
        {"name": "safe-failing", "url": f"{desk.url}/failing", "retries": 1},
    ]
    # Every request names its agent, so the model is never asked.
    model = {"kind": "systemone", "url": f"{desk.url}/failing", "model": "m"}
    return lambda **config: start_router(models=[model], agents=agents, **config)


@pytest.fixture
def router(replica):
    return replica()


def ask_python(url, api, model, stream, timeout, headers):
    patience = {"timeout": timeout / 1000} if timeout else {}
    with openai.OpenAI(base_url=url, api_key="unused", **patience) as client:
        request = {"model": model, "stream": stream, "extra_headers": headers}
        if api == "chat":
            reply = client.chat.completions.create(messages=MESSAGES, **request)
            if not stream:
                return reply.choices[0].message.content
            return "".join(chunk.choices[0].delta.content or "" for chunk in reply)
        reply = client.responses.create(input=MESSAGES, **request)
        if not stream:
            return reply.output_text
        return "".join(getattr(event, "delta", "") for event in reply)


def ask(client, router, agent, api="chat", stream=False, timeout=None, key=None):
    """Returns {"text"} or {"error"}."""
    options = {"url": f"{router.url}/v1", "api": api, "model": f"agent/{agent}", "stream": stream}
    options |= {"timeout": timeout, "headers": {"Idempotency-Key": key} if key else {}}
    if client != "openai-python":
        return node.run("ask.mjs", client=client, **options)
    try:
        return {"text": ask_python(**options)}
    except (openai.APIError, httpx.TimeoutException) as error:
        return {"error": str(error)}


def post(router, **fields):
    body = {"input": "File a ticket", "agent": "slow", **fields}
    return router.http.post("/route", json=body, headers={"Idempotency-Key": "k"})


@each_client
@both_apis
@both_ways
def test_an_agent_that_fails_or_times_out_is_run_once(client, router, desk, api, stream):
    for agent in ["failing", "timed-out"]:
        assert "no selected agent answered" in ask(client, router, agent, api, stream)["error"]
    assert [call.path for call in desk.calls] == ["/failing", "/slow"]


@each_client
@both_apis
@both_ways
def test_a_client_that_times_out_runs_its_agent_once_and_can_ask_again(
    client, router, desk, release, api, stream
):
    if stream and client == "openai-js":
        pytest.skip("its timeout ends when a stream begins")
    assert "error" in ask(client, router, "slow", api, stream, TIMEOUT_MS)
    assert len(desk.calls) == 1
    within(PROMPTLY, lambda: router.metric("router_in_flight") == 0)
    release.set()
    assert ask(client, router, "slow", api, stream) == {"text": "Ticket filed"}
    assert len(desk.calls) == 2


@pytest.mark.parametrize("client", OPENAI_CLIENTS)
def test_a_timeout_is_retried_for_an_agent_with_retries(client, router, desk):
    assert "timed out" in ask(client, router, "safe-slow", timeout=TIMEOUT_MS)["error"]
    assert len(desk.calls) == 3


@pytest.mark.parametrize(("client", "attempts"), [("openai-js", 1), ("vercel-6", 3)])
def test_a_failure_is_retried_for_an_agent_with_retries(client, attempts, router, desk):
    assert "no selected agent answered" in ask(client, router, "safe-failing")["error"]
    assert len(desk.calls) == 2 * attempts


def test_stop_cancels_the_call_and_regenerate_makes_another(router, desk, release):
    with (
        openai.OpenAI(base_url=f"{router.url}/v1", api_key="unused") as client,
        client.chat.completions.create(model="agent/slow", messages=MESSAGES, stream=True),
    ):
        within(PROMPTLY, lambda: desk.calls)
    within(PROMPTLY, lambda: router.metric("router_in_flight") == 0)
    assert router.metric('router_agent_results_total{agent="slow",status="cancelled"}') == 1
    release.set()
    for _ in range(2):
        assert ask("openai-python", router, "slow", stream=True) == {"text": "Ticket filed"}
    assert len(desk.calls) == 3


@pytest.mark.parametrize("client", OPENAI_CLIENTS)
def test_a_retry_after_an_overload_goes_through(client, replica, desk, release):
    router = replica(limits={"max_in_flight": 1})
    refusals = 'router_requests_total{route="/v1/chat/completions",status="503"}'
    with ThreadPoolExecutor() as pool:
        pool.submit(router.route, "Another ticket", agent="slow")
        within(PROMPTLY, lambda: desk.calls)
        answer = pool.submit(ask, client, router, "slow")
        try:
            within(120, lambda: router.metric(refusals) > 0)
        finally:
            release.set()
    assert answer.result() == {"text": "Ticket filed"}


@pytest.mark.parametrize("client", OPENAI_CLIENTS)
def test_with_a_key_the_retry_after_a_timeout_gets_the_answer(client, router, desk, release):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask, client, router, "slow", timeout=TIMEOUT_MS, key="k")
        try:
            within(120, lambda: router.metric("router_in_flight") == 2)
        finally:
            release.set()
    assert answer.result() == {"text": "Ticket filed"}
    assert len(desk.calls) == 1


@each_client
@both_apis
def test_a_client_reads_a_replayed_stream(client, router, desk, release, api):
    release.set()
    for _ in range(2):
        assert ask(client, router, "slow", api, stream=True, key="k") == {"text": "Ticket filed"}
    assert len(desk.calls) == 1


@both_ways
def test_another_replica_joins_and_replays_a_run(replica, database, desk, release, stream):
    first, second = (replica(store={"url": database.url()}) for _ in range(2))

    def alive_until():
        return int(database.sql("SELECT alive_until FROM router_runs"))

    with ThreadPoolExecutor() as pool:
        try:
            replies = [pool.submit(post, first, stream=stream)]
            within(PROMPTLY, lambda: desk.calls)
            replies.append(pool.submit(post, second, stream=stream))
            within(PROMPTLY, lambda: second.metric("router_in_flight") == 1)
            at_start = alive_until()
            within(PROMPTLY, lambda: alive_until() > at_start)
        finally:
            release.set()
    texts = {reply.result().text for reply in replies} | {post(second, stream=stream).text}
    (text,) = texts
    assert "Ticket filed" in text
    assert post(second, stream=not stream).status_code == 422
    assert len(desk.calls) == 1


def test_replicas_that_get_a_key_at_once_act_once(replica, database, desk, release):
    replicas = [replica(store={"url": database.url()}) for _ in range(2)]
    release.set()
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(post, replicas * 8))
    assert len({reply.json()["id"] for reply in replies}) == len(desk.calls) == 1


def test_after_a_replica_is_killed_the_outcome_is_unknown(replica, database, desk):
    first, second = (replica(store={"url": database.url()}) for _ in range(2))
    with ThreadPoolExecutor() as pool:
        lost = pool.submit(ask, "openai-python", first, "slow", key="k")
        within(PROMPTLY, lambda: desk.calls)
        first.process.popen.kill()
    assert "error" in lost.result()
    assert "the outcome is unknown" in ask("openai-python", second, "slow", key="k")["error"]
    assert second.metric('router_requests_total{route="/v1/chat/completions",status="424"}') == 1
    assert len(desk.calls) == 1


def test_while_postgres_is_away_only_requests_with_a_key_are_refused(
    replica, database, desk, release
):
    release.set()
    with linking(database.port) as link:
        router = replica(store={"url": database.url(link.port)})
        link.refuse()
        reply = post(router)
        assert (reply.status_code, reply.json()["code"]) == (503, "store_unavailable")
        assert not desk.calls
        router.route("File a ticket", agent="slow")
        link.restore()
        within(PROMPTLY, lambda: post(router).status_code == 200)
