"""The `growth` measure: costs that must not grow with the store or the answer."""

import time
from collections.abc import Sequence
from functools import partial
from statistics import median

import tables
from features import decisions, feedback, interfaces, routers
from features.agents import text
from features.routers import Testbed
from features.stores import KINDS, SQLITE
from features.timing import BATCH_SECONDS, Feature, Timer, ratio, take_turns
from front_ends import QUESTION, Call, dry_run, response, route, user
from rig import Server
from tables import report


def at_most_twice(measure: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    times = ratio(ours, theirs)
    figure = f"{times:.1f} times; {median(ours):,.1f} and {median(theirs):,.1f} µs"
    report(measure, figure, "at most 2", times <= 2)


def log(testbed: Testbed) -> None:
    for kind in KINDS:
        with (
            testbed.prepared(decisions.start, kind, 1_000_000) as large,
            testbed.prepared(decisions.start, kind, 10_000) as small,
        ):
            for feature in decisions.READS:
                rounds = take_turns([Timer(it, feature, 0) for it in (large, small)], 3)
                at_most_twice(f"`{feature.name}`, a million rows over 10,000, {kind}", *rounds)


def feedback_write(testbed: Testbed) -> None:
    for kind in KINDS:
        with testbed.prepared(feedback.start, kind, 0) as empty:
            for teams in (0, 10, 50):
                with testbed.prepared(partial(feedback.start, teams=teams), kind, 10_000) as full:
                    rounds = take_turns([Timer(it, feedback.WRITE, 0) for it in (full, empty)], 3)
                measure = f"`feedback/write`, 10,000 labels and {teams} teams over none, {kind}"
                at_most_twice(measure, *rounds)


def paced_agent(testbed: Testbed) -> None:
    feature = Feature("paced", lambda chunks: route(QUESTION, text(chunks)))
    with testbed.prepared(interfaces.with_agents("paced"), SQLITE, 500) as router:
        (rounds,) = take_turns([Timer(router, feature, 500)])
    ms = median(rounds) / 1000
    measure = "A plain request to an `openai` agent that paces 500 chunks"
    report(measure, f"{ms:.2f} ms", "under 3 ms", ms < 3)


def chunk_costs(testbed: Testbed, kind: str, many: int) -> list[list[float]]:
    """Returns the rounds for a chunk through `/v1/responses`, through `/route`, and in a plain
    request. A chunk costs the difference between a long answer and a short one, per chunk."""
    few, start = 10, interfaces.with_agents(kind)
    asked = [user(f"{QUESTION} <n>")]
    calls = [
        lambda chunks: response(asked, text(chunks), stream=True),
        lambda chunks: route(QUESTION, text(chunks), stream=True),
        lambda chunks: response(asked, text(chunks), stream=False),
    ]
    features = [Feature("chunk", call, seconds=0.15, linger=BATCH_SECONDS) for call in calls]
    with (
        testbed.prepared(start, SQLITE, few) as short,
        testbed.prepared(start, SQLITE, many) as long,
    ):
        sizes = ((short, few), (long, many))
        rounds = take_turns([Timer(router, it, size) for it in features for router, size in sizes])
    return [
        [(more - less) / (many - few) for less, more in zip(*pair, strict=True)]
        for pair in zip(rounds[::2], rounds[1::2], strict=True)
    ]


def streamed_chunk(testbed: Testbed) -> None:
    for arrival, many in (("paced", 500), ("burst", 5000)):
        ours, routed, plain = chunk_costs(testbed, f"always_{arrival}", many)
        measure = f"A {arrival} chunk, streamed through `/v1/responses`, over"
        at_most_twice(f"{measure} `/route`", ours, routed)
        at_most_twice(f"{measure} one that a plain request only reads", ours, plain)


def adk_connections(testbed: Testbed) -> None:
    calls, call = 300, route(QUESTION, text(1))
    with testbed.prepared(interfaces.with_agents("adk"), SQLITE, 1) as router:
        for _ in range(20):
            router.send(call)
        before = testbed.agents.connections
        for _ in range(calls):
            router.send(call)
        each = (testbed.agents.connections - before) / calls
    # A session is deleted while the next call runs, so the pool can still grow by a few.
    measure = "New connections for an ADK call outside a conversation"
    report(measure, f"{each:.2f}", "none (under 0.02)", each < 0.02)


def first_probe(testbed: Testbed) -> None:
    for kind in KINDS:
        with testbed.stores.empty(kind) as store:
            feedback.fill(testbed, store, 9000)
            store.sql("DELETE FROM router_label_vectors")
            started = time.monotonic()
            with testbed.router(store, model=None, probe="/healthz") as router:
                router.get("/healthz")
                seconds = time.monotonic() - started
        measure = f"The first `/healthz`, with 9,000 labels that have no vectors, {kind}"
        report(measure, f"{seconds:.2f} s", "at once (under 2 s)", seconds < 2)


def replaced_vectors(testbed: Testbed) -> None:
    """The rows are bounded if the second half of the replacements adds none to the first's peak."""
    half, examples = 30, [f"{QUESTION}, case {n} of <n>" for n in range(10)]
    replace = Call("/agents/a0", {"examples": examples}, method="PATCH")
    for kind in KINDS:
        with testbed.stores.empty(kind) as store, testbed.router(store, model=None) as router:
            testbed.register(router)
            counts = []
            for _ in range(2 * half):
                router.send(replace)
                # A decision needs the new examples' vectors.
                router.send(dry_run(QUESTION))
                counts.append(store.count("router_vectors"))
            peak, deadline = max(counts[:half]), time.monotonic() + 3
            while (rows := store.count("router_vectors")) > peak and time.monotonic() < deadline:
                time.sleep(0.2)
        if peak < len(examples):
            raise RuntimeError("the examples' vectors were not stored")
        measure = f"Stored vectors after replacing ten examples {2 * half} times, {kind}"
        target = f"bounded (at most the {peak:,} of the first {half} times)"
        report(measure, f"{rows:,}", target, rows <= peak)


def measure(upstream: Server, words: list[str]) -> None:
    cases = {
        "log": log,
        "feedback": feedback_write,
        "openai": paced_agent,
        "chunk": streamed_chunk,
        "adk": adk_connections,
        "healthz": first_probe,
        "vectors": replaced_vectors,
    }
    names = tables.select(cases, words)
    with routers.serving(upstream) as testbed:
        for name in names:
            cases[name](testbed)
