"""Tests of A2A tasks and MCP conversations that move between two replicas on PostgreSQL."""

import time

import pytest

from harness import callers
from harness.callers import text_of
from harness.desk import AUDIT, AUDITED, CONVERT, CONVERTED, CURRENCY, KEY, QUESTION
from harness.waiting import PROMPTLY

# A task counts as lost 10 s after its last heartbeat, and a subscriber looks twice a second.
LOST_SECONDS = 12


@pytest.fixture
def replicas(start_router, database, desk):
    return [start_router(store={"url": database.url()}, **desk.config()) for _ in range(2)]


@pytest.fixture(scope="module")
def sdk():
    with callers.a2a_client("1.x") as client:
        yield client


@pytest.fixture
def clients(sdk, replicas):
    return [sdk.using(url=replica.url) for replica in replicas]


def test_a_task_is_read_and_resumed_on_another_replica(clients, desk):
    one, other = clients
    id = one.send(CONVERT)["id"]
    asked = other.call("get", id=id)
    assert (asked["state"], text_of(asked["message"])) == ("input-required", QUESTION)
    for task in [other.send(CURRENCY, id=id), one.call("get", id=id)]:
        assert (task["id"], task["state"], text_of(task["answer"])) == (id, "completed", CONVERTED)
    desk.assert_resumed()


def test_a_subscriber_on_another_replica_gets_the_answer(clients, desk):
    one, other = clients
    events = other.events("subscribe", id=one.start(AUDIT)["id"])
    assert next(events)["state"] == "working"
    desk.released.set()
    *_, task = events
    assert (task["state"], text_of(task["answer"])) == ("completed", AUDITED)


def test_cancelling_on_another_replica_ends_the_agents_call(clients, desk):
    one, other = clients
    id = one.start(AUDIT)["id"]
    assert desk.holding.wait(PROMPTLY)
    assert other.call("cancel", id=id)["state"] == "canceled"
    assert desk.hung_up.wait(PROMPTLY)
    assert one.call("get", id=id)["state"] == "canceled"


def test_a_task_fails_soon_after_its_replica_is_killed(clients, replicas, desk):
    one, other = clients
    id = one.start(AUDIT)["id"]
    assert desk.holding.wait(PROMPTLY)
    events = other.events("subscribe", id=id)
    assert next(events)["state"] == "working"
    replicas[0].process.popen.kill()
    killed = time.monotonic()
    *_, task = events
    assert time.monotonic() - killed < LOST_SECONDS
    assert task["state"] == "failed"
    assert "the outcome is unknown" in text_of(task["message"])
    assert other.call("get", id=id) == task
    assert len(desk.calls) == 1


def test_an_mcp_conversation_continues_on_another_replica(replicas, desk):
    def ask(replica, **arguments):
        calls = {"only": {"name": "ask", "arguments": arguments}}
        url = f"{replica.url}/mcp"
        seen = callers.run("mcp_client.py", "requirements.txt", url=url, key=KEY, calls=calls)
        return seen["results"]["only"]["structuredContent"]

    asked = ask(replicas[0], request=CONVERT)
    assert (asked["status"], asked["answer"]) == ("input_required", QUESTION)
    answered = ask(replicas[1], request=CURRENCY, conversation_id=asked["conversation_id"])
    assert answered["answer"] == CONVERTED
    desk.assert_resumed()
