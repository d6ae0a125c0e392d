"""Feedback, with the local model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from benches.local import harness

import front_ends
from features.routers import Router, Testbed, key, wait_until
from features.stores import Store, copied_id
from features.timing import BATCH_SECONDS, Feature, Scene
from front_ends import Call

AGENTS = harness.agents(50, examples=2)
# Each copy of a label has another number in place of this one.
FIRST_NUMBER = 100000
PAGE = 50


def label(agent: dict[str, str], number: int | str) -> Call:
    body = {"input": f"{agent['examples'][0]}, reference {number}", "expected": [agent["name"]]}
    return Call("/feedback", body, lambda reply: json.loads(reply)["in_effect"])


def fill(testbed: Testbed, store: Store, labels: int, teams: int = 0) -> None:
    """Gives each agent one label, and copies it with its vector. The labels hold for every team."""
    with testbed.router(store, model=None) as router:
        tagged = [{**it, "tags": [f"team{n % (teams or 1)}"]} for n, it in enumerate(AGENTS)]
        router.send(Call("/agents", tagged))
        if labels == 0:
            return
        for agent in AGENTS:
            router.send(label(agent, FIRST_NUMBER))
    copies = labels // len(AGENTS) - 1
    number = f"'reference ' || CAST({FIRST_NUMBER} + n AS TEXT)"
    record = f"replace(record, 'reference {FIRST_NUMBER}', {number})"
    changes = {"id": copied_id("id"), "time_ms": "time_ms - n * 1000", "record": record}
    store.copy_rows("router_labels", copies, changes)
    store.copy_rows("router_label_vectors", copies, {"label_id": copied_id("label_id")})


def held(router: Router) -> int:
    return sum(it["labels"]["feedback"] for it in router.get("/learning")["routers"])


@contextmanager
def start(testbed: Testbed, store: Store, labels: int, teams: int = 0) -> Iterator[Router]:
    fill(testbed, store, labels, teams)
    keys = (key(f"team{n}", f"key-of-the-team-number-{n}", [f"team{n}"]) for n in range(teams))
    with testbed.router(store, "".join(keys), model=None) as router:
        router.wait_until_idle()
        wait_until(f"{labels} labels to load", lambda: held(router) == labels)
        yield router


def export(labels: int) -> Call:
    return Call("/feedback/export", test=lambda reply: len(json.loads(reply)["cases"]) == labels)


def page(_: int) -> Call:
    path = f"/feedback?limit={PAGE}"
    return Call(path, test=lambda reply: len(json.loads(reply)["labels"]) == PAGE)


WRITE = Feature(
    "feedback/write", lambda _: label(AGENTS[0], "<n>"), seconds=0.15, linger=BATCH_SECONDS
)
FEATURES = [
    Feature("feedback/decide", lambda _: front_ends.dry_run(f"{harness.REQUEST} <n>")),
    Feature("feedback/page", page),
    Feature("feedback/export", export),
    # This is last, because it adds labels.
    WRITE,
]
SCENES = [Scene(start, 1000, "labels", FEATURES)]
