"""Measures what 20,000 learned labels cost a decision, in time and in memory."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from harness import CORES, Router, agents, report, router
from teacher import Teacher, serving

LABELS = 20_000
ROUNDS = 200
CLIENTS = 2


def requests(count: int, seed: int, teacher: Teacher) -> list[str]:
    """Returns different requests, and tells the teacher their agents."""
    draw, records = random.Random(seed), agents(150)
    texts = []
    for number in range(count):
        agent = draw.choice(records)
        texts.append(f"{draw.choice(agent['examples'])}, reference {seed}-{number}")
        teacher.answers[texts[-1]] = (agent["name"], 0.95)
    return texts


def register(measured: Router, teacher: Teacher) -> None:
    url = f"{teacher.url}agent"
    measured.call("/agents", [{"name": it["name"], "url": url} for it in agents(150)])


def held(measured: Router) -> int:
    return int(json.loads(measured.call("/learning"))["routers"][0]["labels"]["model"])


def labels(folder: Path) -> bool:
    with serving() as teacher:
        store = folder / "labelled.db"
        # With every answer audited, every request becomes a label.
        learning = teacher.config(f"audit_rate = 1\nmax_learned = {LABELS + LABELS // 100}")
        with router(store, CORES, learning) as measured, ThreadPoolExecutor(CLIENTS) as clients:
            register(measured, teacher)
            for seed in range(1000):
                texts = requests(100, seed, teacher)
                list(clients.map(lambda text: measured.call("/route", {"input": text}), texts))
                if held(measured) >= LABELS:
                    break
            met = [report("peak memory while learning, in MB", measured.peak_megabytes(), high=250)]

        started = time.monotonic()
        with router(store, CORES) as labelled:
            labelled.decide()
            print(f"restart with {held(labelled)} labels: {time.monotonic() - started:.1f} s")
            with router(folder / "plain.db", CORES) as plain:
                register(plain, teacher)
                texts = requests(ROUNDS, -1, teacher)
                rounds = [(labelled.decide(input=it), plain.decide(input=it)) for it in texts]
            many, none = (median(column) for column in zip(*rounds, strict=True))
            measure = f"a decision takes {many:.2f} ms with them and {none:.2f} ms without; ratio"
            met.append(report(measure, many / none, high=1.5))
            met.append(report("  peak memory in MB", labelled.peak_megabytes(), high=250))
    return all(met)
