"""The `features` measure: each feature's CPU time at its usual size and at ten times that."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median

import tables
from features import commands, conversations, decisions, feedback, interfaces, routers, stores
from features.routers import Testbed
from features.timing import Feature, Scene, Timer, ratio, take_turns
from rig import Server

SCENES = [
    scene
    for module in (interfaces, conversations, feedback, decisions, commands)
    for scene in module.SCENES
]
FACTOR = 10
ROUNDS = 3
PLAIN = Feature("plain", interfaces.sized(interfaces.route))


def cells(kind: str, plain: Timer, small: Timer, large: Timer) -> dict[str, str]:
    timers = [plain, small, large]
    if counterpart := small.feature.counterpart:
        feature = replace(small.feature, action=counterpart)
        timers += [replace(it, feature=feature) for it in (small, large)]
    base, less, more, *counterparts = take_turns(timers, ROUNDS)
    pairs = zip((less, more), counterparts, strict=False)
    return {
        f"{kind}: µs": f"{median(less):,.0f} / {median(more):,.0f}",
        f"{kind}: large over small": f"{ratio(more, less):.1f}",
        f"{kind}: over plain": f"{ratio(less, base):,.1f}",
        f"{kind}: over counterpart": " / ".join(f"{ratio(*pair):.2f}" for pair in pairs),
    }


def on_store(testbed: Testbed, kind: str, scene: Scene) -> Iterator[dict[str, str]]:
    with (
        testbed.prepared(scene.start, kind, scene.size) as small,
        testbed.prepared(scene.start, kind, scene.size * FACTOR) as large,
        testbed.prepared(interfaces.with_agents("http"), kind, 1) as plain,
    ):
        for feature in scene.features:
            timers = Timer(small, feature, scene.size), Timer(large, feature, scene.size * FACTOR)
            yield cells(kind, Timer(plain, PLAIN, 1), *timers)


def measure(upstream: Server, words: list[str]) -> None:
    names = tables.select([it.name for scene in SCENES for it in scene.features], words)
    with routers.serving(upstream) as testbed:
        for whole in SCENES:
            scene = replace(whole, features=[it for it in whole.features if it.name in names])
            if not scene.features:
                continue
            sizes = f"{scene.size:,} / {scene.size * FACTOR:,} {scene.unit}"
            results = [list(on_store(testbed, kind, scene)) for kind in stores.KINDS]
            for feature, sqlite, postgres in zip(scene.features, *results, strict=True):
                row = {"Feature": f"`{feature.name}`", "Small / large": sizes}
                tables.print_row(row | sqlite | postgres)
