"""Tests of erasure with two replicas on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.link import linking
from harness.waiting import PROMPTLY, within

ANN, BOB = {"user": "ann@example.com"}, {"user": "bob"}


@pytest.fixture
def replica(start_router, start_recorder, database):
    """Starts a router that records inputs. Its model says yes to every agent."""

    def agree(call):
        return {"answers": {id: {"type": "noul", "noul": 0.9} for id in call.body["questions"]}}

    model = {"kind": "systemone", "url": start_recorder(agree).url, "model": "m"}
    return lambda port=None, persist=True: start_router(
        models=[model],
        routing={"activation_threshold": 0.5},
        store={"url": database.url(port)},
        server={"record_inputs": True},
        decisions={"persist": persist},
    )


def register(routers, url):
    for name in ["billing", "sales"]:
        routers[0].register(name, f"{url}/{name}")
    for router in routers:
        within(PROMPTLY, lambda it=router: len(it.http.get("/agents").json()["agents"]) == 2)


def erase(router, context):
    reply = router.http.post("/erase", json=context)
    assert reply.status_code == 200, reply.text
    return reply.json()


def logged(router):
    return [it["input"] for it in router.http.get("/decisions?limit=1000").json()["decisions"]]


@pytest.mark.parametrize("persist", [True, False])
def test_one_replica_erases_what_another_has_stored(replica, database, agent, persist):
    eraser, other = replica(persist=persist), replica(persist=persist)
    register([eraser, other], agent.url)
    for text, context in [("my rash", ANN), ("my bill", BOB)]:
        id = other.route(text, context=context, conversation_id=text[3:])["id"]
        feedback = {"decision_id": id, "expected": ["sales"]}
        assert other.http.post("/feedback", json=feedback).status_code == 201
    assert logged(other) == ["my bill", "my rash"]
    assert "my rash" in database.dump()
    assert ANN["user"] not in database.dump()

    counts = erase(eraser, ANN)
    assert (counts["decisions"], counts["labels"]) == (int(persist), 1)
    within(1, lambda: logged(other) == ["my bill"])
    within(1, lambda: len(other.route("my rash", dry_run=True)["decision"]["selected"]) == 2)

    assert eraser.http.delete("/conversations/bill").status_code == 204
    assert "my bill" not in database.dump()
    within(1, lambda: "my bill" not in logged(other))


def test_a_record_that_is_queued_on_a_replica_that_is_cut_off_is_never_stored(
    replica, database, agent
):
    with linking(database.port) as link:
        eraser, cut_off = replica(), replica(link.port)
        register([eraser, cut_off], agent.url)
        link.refuse()
        cut_off.route("my rash", context=ANN)
        cut_off.route("my bill", context=BOB)
        erase(eraser, ANN)
        link.restore()
        within(2 * PROMPTLY, lambda: logged(eraser))
        assert logged(eraser) == ["my bill"]


def test_requests_that_race_with_an_erasure_leave_no_text(replica, database, start_recorder):
    arrived, erased = threading.Semaphore(0), threading.Event()

    def answer(_):
        arrived.release()
        assert erased.wait(PROMPTLY)
        return "done"

    eraser, other = replica(), replica()
    register([eraser, other], start_recorder(answer).url)
    with ThreadPoolExecutor() as pool:
        for round in range(20):
            erased.clear()
            fields = {"context": ANN, "agent": "sales"}
            replies = [pool.submit(it.route, "my rash", **fields) for it in (eraser, other)]
            assert all(arrived.acquire(timeout=PROMPTLY) for _ in replies)
            # The requests end before the erasure in some rounds, and after it in the others.
            if round % 2:
                erased.set()
            erase(eraser, ANN)
            erased.set()
            assert [it.result(PROMPTLY)["output"] for it in replies] == [{"sales": "done"}] * 2
            assert logged(other) == logged(eraser) == []
    assert "my rash" not in database.dump()
