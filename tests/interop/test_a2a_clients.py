"""Tests of `/a2a` with the official clients, which find it through the agent card."""

from base64 import b64encode

import pytest

from harness import callers
from harness.callers import A2aError, text_of
from harness.desk import (
    AS_DATA,
    AS_PDF,
    AUDIT,
    AUDITED,
    BREAK,
    CONVERT,
    CONVERTED,
    CURRENCY,
    DATA,
    KEY,
    PDF,
    QUESTION,
    UNRELATED,
)
from harness.waiting import PROMPTLY

OTHER_KEY = "another-key-for-the-tests"
INVOICE = {"name": "invoice.pdf", "media_type": "application/pdf", "data": b64encode(PDF).decode()}

both_ways = pytest.mark.parametrize("streaming", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def router(start_router, desk):
    config = desk.config()
    config["keys"].append({"name": "other", "key": OTHER_KEY, "role": "admin"})
    return start_router(**config)


@pytest.fixture(scope="module", params=callers.A2A_SDKS)
def sdk(request):
    with callers.a2a_client(request.param) as client:
        yield client


@pytest.fixture
def client(sdk, router):
    return sdk.using(url=router.url)


def test_the_card_lists_the_agents_as_skills(client):
    skills = {"billing": "Invoices and refunds", "weather": "Weather forecasts"}
    assert client.call("skills") == skills


@both_ways
def test_the_second_turn_of_a_task_reaches_the_agent_that_asked(client, desk, streaming):
    client = client.using(streaming=streaming)
    asked = client.send(CONVERT)
    assert (asked["state"], text_of(asked["message"])) == ("input-required", QUESTION)
    # A client that shows both the answer and the message would show the question twice.
    assert asked["answer"] == []
    assert client.call("get", id=asked["id"]) == asked

    ids = {"id": asked["id"], "context": asked["context"]}
    for task in [client.send(CURRENCY, **ids), client.call("get", id=asked["id"])]:
        assert task == task | ids | {"state": "completed", "message": []}
        assert text_of(task["answer"]) == CONVERTED
    desk.assert_resumed()


def test_a_stream_delivers_text_while_the_agent_still_runs(client, desk):
    for task in client.events("send", parts=[{"text": AUDIT}]):
        if task["answer"]:
            desk.released.set()
    assert (task["state"], text_of(task["answer"])) == ("completed", AUDITED)


@both_ways
def test_data_and_files_pass_both_ways(client, desk, streaming):
    client = client.using(streaming=streaming)
    link = {"name": "scan.png", "media_type": "image/png", "url": f"{desk.url}/scan.png"}
    parts = [{"data": {"account": "A-1"}}, {"file": INVOICE}, {"file": link}]
    assert client.send(AS_PDF, *parts)["answer"] == [{"file": INVOICE}]
    ((_, body),) = desk.calls
    assert (body["input"], body["parts"]) == (AS_PDF, parts)
    assert client.send(AS_DATA)["answer"] == [{"data": DATA}]


@both_ways
def test_a_task_without_an_answer_says_why(client, streaming):
    client = client.using(streaming=streaming)
    failed = client.send(BREAK)
    assert (failed["state"], failed["answer"]) == ("failed", [])
    assert "billing" in text_of(failed["message"])
    rejected = client.send(UNRELATED)
    assert (rejected["state"], rejected["answer"]) == ("rejected", [])
    assert text_of(rejected["message"])


def test_a_subscriber_gets_the_answer_of_a_running_task(client, desk):
    id = client.start(AUDIT)["id"]
    events = client.events("subscribe", id=id)
    assert next(events)["state"] == "working"
    desk.released.set()
    *_, task = events
    assert (task["state"], text_of(task["answer"])) == ("completed", AUDITED)


def test_cancelling_ends_the_agents_call_or_its_question(client, desk):
    running = client.start(AUDIT)
    assert desk.holding.wait(PROMPTLY)
    for task in [running, client.send(CONVERT)]:
        assert client.call("cancel", id=task["id"])["state"] == "canceled"
        assert client.call("get", id=task["id"])["state"] == "canceled"
    assert desk.hung_up.wait(PROMPTLY)


def test_the_sdk_raises_the_routers_errors(client):
    id = client.send(AS_DATA)["id"]
    with pytest.raises(A2aError, match=r"TaskNotCancelableError|-32002"):
        client.call("cancel", id=id)
    with pytest.raises(A2aError, match=r"TaskNotFoundError|-32001"):
        client.using(key=OTHER_KEY).call("get", id=id)
    with pytest.raises(A2aError, match="401"):
        client.using(key="a-wrong-key").call("get", id=id)
    with pytest.raises(A2aError, match="does not wait for input"):
        client.using(streaming=False).send(CURRENCY, id=id)


def test_the_sdk_raises_the_cause_when_a_stream_is_refused(client):
    id = client.send(AS_DATA)["id"]
    with pytest.raises(A2aError, match="does not wait for input"):
        client.send(CURRENCY, id=id)
    with pytest.raises(A2aError, match="has already ended"):
        client.call("subscribe", id=id)


@pytest.mark.parametrize("sdk", ["1.x"], indirect=True)
def test_the_tasks_of_a_context_are_listed_in_pages(client):
    done = client.send(AS_DATA)
    waiting = client.send(CONVERT, context=done["context"])
    client.send(AS_PDF)

    def page(**fields):
        return client.call("list", request={"context_id": done["context"], **fields})

    first = page(page_size=1)
    assert ([task["id"] for task in first["tasks"]], first["total"]) == ([waiting["id"]], 2)
    second = page(page_size=1, page_token=first["next"], include_artifacts=True)
    assert (second["tasks"], second["next"]) == ([done], "")
    (task,) = page(status="TASK_STATE_INPUT_REQUIRED")["tasks"]
    assert task["id"] == waiting["id"]
    with pytest.raises(A2aError, match=r"InvalidParamsError.*contextId"):
        client.call("list", request={})


@pytest.mark.parametrize("answer", [CURRENCY, {"result": CURRENCY}], ids=["text", "function"])
def test_adks_remote_agent_holds_two_turns_on_one_task(router, desk, answer):
    options = {"url": router.url, "key": KEY, "chats": [[CONVERT, answer], [BREAK]]}
    seen = callers.run("adk_client.py", "requirements-adk.txt", **options)
    (asked, answered), (failed,) = seen["chats"]
    assert asked["task"]
    silent = {"texts": [], "calls": [], "errors": [], "task": asked["task"]}
    # ADK turns any A2A agent's question into a function call, for the user to answer.
    assert asked == silent | {"calls": [{"input_required": QUESTION}]}
    assert answered == silent | {"texts": [CONVERTED]}
    desk.assert_resumed()
    (error,) = failed["errors"]
    assert "billing" in error
    assert seen["warnings"] == []
