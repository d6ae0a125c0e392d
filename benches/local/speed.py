"""Measures the time of one decision, relative to ONNX Runtime and to that of a short input."""

import os
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from baseline import Baseline
from harness import CORES, REQUEST, Router, agents, report, router

REQUEST_TOKENS = 16
ROUNDS = 30
STORY = """We spent the weekend at my sister's house by the lake, as we do every summer. The
children built a raft out of old planks, and it sank within a minute. Afterwards we all cooked
dinner together on the terrace. My brother told his usual stories about the navy until well after
midnight. On Sunday we walked through the woods to the ruins of the old mill. Nobody wanted to
drive home that evening. The dog slept on the back seat for the whole of the way."""


def medians(*measures: Callable[[], float]) -> list[float]:
    """Takes turns of ten runs, so that noise affects every measure alike."""
    times: list[list[float]] = [[] for _ in measures]
    for _ in range(ROUNDS):
        for measure, taken in zip(measures, times, strict=True):
            taken += [measure() for _ in range(10)]
    return [median(taken) for taken in times]


def against_baseline(measured: Router, size: str, target: float) -> bool:
    choice, baseline = medians(measured.decide, Baseline(REQUEST_TOKENS).run)
    times = f"a choice takes {choice:.2f} ms, and ONNX Runtime's pass {baseline:.2f} ms"
    return report(f"{size}: {times}; ratio", choice / baseline, high=target)


def story(words: int, ending: str = "") -> str:
    return " ".join(islice(cycle(STORY.split()), words - len(ending.split()))) + f". {ending}"


def speed(folder: Path) -> bool:
    inputs = [
        ("150-word input that ends in a request", story(150, REQUEST), 4),
        ("300-word input that ends in a request", story(300, REQUEST), 4),
        ("300-word input with no request", story(300), 7),
    ]
    # The baseline and the router share a core, as neither runs while the other does.
    os.sched_setaffinity(0, CORES[:1])
    with router(folder / "router.db", CORES[:1]) as measured:
        # An LLM writes this many examples for an agent.
        measured.call("/agents", agents(150, examples=20))
        met = [against_baseline(measured, "150 agents", 1.4)]
        for name, text, target in inputs:
            long, short = medians(partial(measured.decide, input=text), measured.decide)
            times = f"{long:.1f} ms, and a short one {short:.2f} ms"
            met.append(report(f"a {name}: {times}; ratio", long / short, high=target))
    os.sched_setaffinity(0, CORES)
    return all(met)
