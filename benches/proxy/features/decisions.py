"""The stored decision log. Nearly all of it is one key's, and a team has only a few rows."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from features.agents import text
from features.routers import Router, Testbed, key
from features.stores import Store, copied_id
from features.timing import Feature, Scene
from front_ends import QUESTION, Call, route

TEAM_KEY = "key-of-the-small-team"
AS_TEAM = {"Authorization": f"Bearer {TEAM_KEY}"}
TEAM_ROWS = 5
PAGE = 50


def request(headers: dict[str, str], **fields: str) -> Call:
    return replace(route(QUESTION, text(1), **fields), headers=headers)


def fill(testbed: Testbed, store: Store, rows: int, settings: str) -> None:
    """Copies one decision, with its own ids each time, at ten a second up to the present."""
    with testbed.router(store, settings) as router:
        testbed.register(router)
        shop = {"name": "shop", "tags": ["shop"], **testbed.agents.record("http", 1)}
        router.send(Call("/agents", shop))
        for _ in range(TEAM_ROWS):
            router.send(request(AS_TEAM))
        router.send(Call("/agents/shop", {"enabled": False}, method="PATCH"))
        router.send(request({"X-Request-Id": "original"}, conversation_id="original"))
    copies = rows - TEAM_ROWS - 1
    name, time_ms = "'copy-' || CAST(n AS TEXT)", f"time_ms - ({copies} + 1 - n) * 100"
    record = f"replace(replace(record, id, {copied_id('id')}), 'original', {name})"
    changes = {
        "id": copied_id("id"),
        "time_ms": time_ms,
        "request_id": name,
        "conversation_id": name,
        "record": f"replace({record}, CAST(time_ms AS TEXT), CAST({time_ms} AS TEXT))",
    }
    store.copy_rows("router_decisions", copies, changes, "request_id = 'original'")


@contextmanager
def start(testbed: Testbed, store: Store, rows: int) -> Iterator[Router]:
    """The log is full, as it is on a busy router, so each new row displaces an old one."""
    settings = f"""
        server.record_inputs = true
        decisions.persist = true
        decisions.max_records = {rows}
        {key("shop", TEAM_KEY, ["shop"])}"""
    fill(testbed, store, rows, settings)
    with testbed.router(store, settings) as router:
        router.wait_until_idle()
        yield router
        router.connection.close()
        # Records are written in order, so all are stored if none was dropped and the last one is.
        router.send(request({"X-Request-Id": "last"}))
        router.send(Call("/metrics", test=lambda it: "decision_log_dropped_total 0\n" in it))
    if not store.sql("SELECT id FROM router_decisions WHERE request_id = 'last'"):
        raise RuntimeError("the last decision was not stored")
    if (count := store.count("router_decisions")) < rows:
        raise RuntimeError(f"the log has {count} rows instead of {rows}")


def listing(name: str, query: str, rows: int, headers: dict[str, str] | None = None) -> Feature:
    def test(reply: str) -> bool:
        page = json.loads(reply)
        return page["persisted"] and len(page["decisions"]) == rows

    call = Call(f"/decisions?limit={PAGE}{query}", test=test, headers=headers or {})
    return Feature(name, lambda _: call)


READS = [
    listing("log/page", "", PAGE),
    listing("log/limited-key", "", TEAM_ROWS, AS_TEAM),
    listing("log/request_id", "&request_id=copy-1000", 1),
    listing("log/conversation_id", "&conversation_id=copy-1000", 1),
]
# The router prunes a second after a write. This is last, because it displaces the oldest rows.
WRITE = Feature("log/write", lambda _: request({}), seconds=0.7, linger=0.6)
SCENES = [Scene(start, 10_000, "rows", [*READS, WRITE])]
