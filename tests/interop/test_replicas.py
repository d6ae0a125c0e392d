"""Tests of routers that share one PostgreSQL database, including when it is unreachable."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import stored
from harness.link import linking
from harness.postgres import PASSWORD
from harness.waiting import PROMPTLY, within


@pytest.fixture
def link(database):
    with linking(database.port) as link:
        yield link


@pytest.fixture
def replica(start_router, start_recorder, database):
    """Starts a router on the database, or on a link to it. Its model says yes to every agent."""

    def agree(call):
        return {"answers": {id: {"type": "noul", "noul": 0.9} for id in call.body["questions"]}}

    model = {"kind": "systemone", "url": start_recorder(agree).url, "model": "m"}
    return lambda link=None, **config: start_router(
        models=[model],
        routing={"activation_threshold": 0.5},
        store={"url": database.url(link and link.port)},
        **config,
    )


def listed(router):
    return router.http.get("/agents?limit=1000").json()["agents"]


def reached(router):
    return list(router.http.post("/route", json={"input": "hi"}).json().get("output", []))


def try_to_register(router, agent, name):
    return router.http.post("/agents", json={"name": name, "url": f"{agent.url}/{name}"})


def listeners(database):
    listening = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'"
    return int(database.sql(f"{listening} AND datname = current_database()"))


@pytest.mark.parametrize("notices", ["heard", "lost"])
def test_a_replica_follows_each_write_within_a_second(replica, database, link, agent, notices):
    link.loses_notices = notices == "lost"
    writer, follower = replica(), replica(link)
    within(PROMPTLY, lambda: listeners(database) == 2)

    writer.register("billing", f"{agent.url}/old", headers={"x-key": "private"})
    within(1, lambda: reached(follower) == ["billing"])
    writer.http.patch("/agents/billing", json={"url": f"{agent.url}/new"})
    within(1, lambda: follower.route("hi")["output"] == {"billing": {"agent": "new"}})
    assert agent.calls[-1].headers["x-key"] == "private"
    assert listed(follower) == listed(writer)
    writer.http.delete("/agents/billing")
    within(1, lambda: reached(follower) == [])
    within(PROMPTLY, lambda: link.notices == 3)


def test_decisions_and_feedback_reach_a_replica_within_a_second(replica, agent):
    config = {"server": {"record_inputs": True}, "decisions": {"persist": True}}
    first, second = replica(**config), replica(**config)
    for name in ["billing", "sales"]:
        first.register(name, f"{agent.url}/{name}")
    within(1, lambda: len(listed(second)) == 2)
    ids = [router.route("hi \0")["id"] for router in (first, second)]
    feedback = {"decision_id": ids[1], "expected": ["sales"]}
    assert first.http.post("/feedback", json=feedback).status_code == 201
    assert [it["id"] for it in first.http.get("/decisions").json()["decisions"]] == ids[::-1]
    within(1, lambda: second.route("hi \0")["decision"]["selected"] == ["sales"])
    first.http.delete("/agents/sales")
    assert second.http.get("/feedback").json() == {"labels": []}


def test_replicas_start_together_on_an_empty_database(replica, database, agent):
    with ThreadPoolExecutor() as pool:
        routers = list(pool.map(lambda _: replica(), range(5)))
        tries = pool.map(lambda router: try_to_register(router, agent, "one"), routers)
        assert sorted(reply.status_code for reply in tries) == [201, 409, 409, 409, 409]
    assert database.sql("SELECT version FROM router_formats ORDER BY 1") == "1\n2\n3\n4\n5\n6\n7"


def test_concurrent_writes_on_two_replicas_lose_nothing(replica, agent):
    routers = [replica(), replica()]
    routers[0].register("shared", agent.url)

    def write(n):
        router = routers[n % 2]
        router.register(f"a{n}", agent.url)
        added = router.http.post("/agents/shared/examples", json={"examples": [f"e{n}"]})
        assert added.status_code == 200, added.text

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(40)))
    within(PROMPTLY, lambda: listed(routers[0]) == listed(routers[1]))
    shared, *others = listed(routers[0])
    assert sorted(shared["examples"]) == sorted(f"e{n}" for n in range(40))
    assert sorted(other["name"] for other in others) == sorted(f"a{n}" for n in range(40))


def test_an_etag_from_one_replica_guards_a_write_on_another(replica, agent):
    one, other = replica(), replica()
    guard = {"If-Match": try_to_register(one, agent, "billing").headers["ETag"]}
    edits = [
        r.http.patch("/agents/billing", json={"tags": ["x"]}, headers=guard) for r in (other, one)
    ]
    assert [edit.status_code for edit in edits] == [200, 412]


def test_replicas_share_a_conversation_and_concurrent_turns_are_all_kept(replica, agent):
    routers = [replica(), replica()]
    routers[0].register("billing", f"{agent.url}/billing")
    within(PROMPTLY, lambda: listed(routers[1]))
    # PostgreSQL's text cannot hold a NUL.
    routers[0].route("first \0 😀", conversation_id="c")
    routers[1].route("second", conversation_id="c")
    assert agent.calls[-1].body["history"][0] == {"role": "user", "content": "first \0 😀"}

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda n: routers[n % 2].route(f"t{n}", conversation_id="c"), range(30)))
    history = routers[0].http.get("/conversations/c").json()["history"]
    assert [turn["role"] for turn in history] == ["user", "assistant"] * 32
    assert {turn["content"] for turn in history[4::2]} == {f"t{n}" for n in range(30)}
    assert routers[1].http.delete("/conversations/c").status_code == 204
    assert routers[0].http.get("/conversations/c").status_code == 404


def test_a_chat_with_no_id_finishes_a_task_on_another_replica(replica, database, start_recorder):
    proxy = start_recorder(stored.respond)
    one, other = (replica(server={"agent_proxy": proxy.url}) for _ in range(2))
    one.register("billing", f"{stored.HOST}/billing", protocol="a2a")
    within(PROMPTLY, lambda: listed(other))
    messages = []
    for router, text, answer in [(one, "Convert 12", "Which currency?"), (other, "EUR", "Done")]:
        messages.append({"role": "user", "content": text})
        body = {"model": "router", "messages": messages}
        reply = router.http.post("/v1/chat/completions", json=body).json()
        messages.append(reply["choices"][0]["message"])
        assert messages[-1]["content"] == answer
    dump = database.dump()
    assert not any(text in dump for text in ["Convert 12", "Which currency"])


@pytest.mark.parametrize("fault", ["refuse", "swallow"])
def test_routing_survives_an_outage_and_the_replica_catches_up(replica, link, agent, fault):
    cut_off, other = replica(link), replica()
    cut_off.register("old", f"{agent.url}/old")
    # Fills the pool with connections that are about to be useless.
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda _: cut_off.route("hi", conversation_id="c"), range(12)))

    getattr(link, fault)()
    began = time.monotonic()
    assert reached(cut_off) == ["old"]
    for n in range(20):
        refused = try_to_register(cut_off, agent, f"lost{n}")
        assert (refused.status_code, refused.json()["code"]) == (503, "store_unavailable")
        assert refused.headers["Retry-After"]
    turn = cut_off.route("during", conversation_id="c")
    assert time.monotonic() - began < PROMPTLY
    assert turn["output"] == {"old": {"agent": "old"}}
    missing, unsaved = turn["decision"]["warnings"]
    assert "earlier turns are missing" in missing
    assert "could not be saved" in unsaved
    assert [record["name"] for record in listed(cut_off)] == ["old"]
    assert cut_off.http.get("/conversations/c").json()["code"] == "store_unavailable"
    assert cut_off.http.get("/readyz").status_code == 200
    assert "\nrouter_store_up 0\n" in cut_off.http.get("/metrics").text
    other.register("new", f"{agent.url}/new")

    link.restore()
    within(2 * PROMPTLY, lambda: reached(cut_off) == ["old", "new"])
    within(PROMPTLY, lambda: try_to_register(cut_off, agent, "later").status_code != 503)
    assert len(cut_off.http.get("/conversations/c").json()["history"]) == 24
    assert [record["name"] for record in listed(cut_off)] == ["old", "new", "later"]
    assert PASSWORD not in cut_off.process.log


def test_a_replica_cut_off_during_a_write_blocks_no_other_replica(replica, link, agent):
    cut_off, other = replica(link), replica()
    link.last_words = b"COMMIT\0"
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(try_to_register, cut_off, agent, "lost")
        assert link.silent.wait(PROMPTLY)
        blocked = pool.submit(try_to_register, other, agent, "kept")
        assert stuck.result(PROMPTLY).status_code == 503
        assert blocked.result(PROMPTLY).status_code == 201
    link.restore()
    within(2 * PROMPTLY, lambda: reached(cut_off) == ["kept"])


def test_a_turn_that_cannot_be_saved_still_returns_its_outputs(replica, link, start_recorder):
    router = replica(link)
    router.register("billing", start_recorder(lambda _: link.refuse() or "refunded").url)
    reply = router.route("refund me", conversation_id="c")
    assert reply["output"] == {"billing": "refunded"}
    (warning,) = reply["decision"]["warnings"]
    assert "could not be saved" in warning


def test_a_replica_follows_a_database_back_to_its_backup(replica, database, agent):
    router = replica()
    router.register("saved", agent.url)
    backup = database.dump()
    router.register("unsaved", agent.url)
    database.sql(f"BEGIN; DROP SCHEMA public CASCADE; CREATE SCHEMA public;\n{backup}\nCOMMIT;")
    within(PROMPTLY, lambda: reached(router) == ["saved"])
    router.register("next", agent.url)
