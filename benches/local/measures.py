"""Measures the local model's cost against its targets, and exits with 1 if one is missed."""

import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from harness import CORES, REQUEST, Router, agents, report, router
from load import admin, overload

REQUEST_TOKENS = 16
ROUNDS = 300
LOAD_RUNS = 5
LOAD_SECONDS = 5


def passes_per_choice(measured: Router, folder: Path) -> tuple[float, float]:
    """Returns the median times of a choice and of a bare encoder pass, in milliseconds.

    The two are measured alternately, so that noise affects both. The bare pass is the ONNX run
    alone, as logged by a router with two agents.
    """
    level = "info,decision_router::decision::local::encoder=trace"
    with router(Path(tempfile.mkdtemp(dir=folder), "bare.db"), CORES, level) as bare:
        bare.call("/agents", agents(2))
        choices = []
        for _ in range(ROUNDS // 10):
            choices += [measured.decide() for _ in range(10)]
            for _ in range(10):
                bare.decide()
    # The log is written in the background, so it is complete only after the router has exited.
    passes = re.findall(r"tokens=(\d+) micros=(\d+)", bare.log.read_text())[-ROUNDS:]
    if {int(tokens) for tokens, _ in passes} != {REQUEST_TOKENS}:
        raise RuntimeError(f"the request is not {REQUEST_TOKENS} tokens long")
    return median(choices), median(int(micros) for _, micros in passes) / 1000


def throughput(store: Path, cores: list[int]) -> float:
    """Returns the number of choices per second with four clients."""
    with router(store, cores) as measured, ThreadPoolExecutor(4) as clients:

        def client(until: float) -> int:
            count = 0
            while time.monotonic() < until:
                measured.decide()
                count += 1
            return count

        return sum(clients.map(client, [time.monotonic() + LOAD_SECONDS] * 4)) / LOAD_SECONDS


def import_while_routing(measured: Router, records: list[dict[str, Any]]) -> None:
    def milliseconds(path: str, body: Any = None) -> float:
        started = time.monotonic()
        measured.call(path, body)
        return (time.monotonic() - started) * 1000

    started, routes, checks = time.monotonic(), [], []
    with ThreadPoolExecutor(1) as importer:
        done = importer.submit(measured.call, "/agents", records)
        while not done.done():
            routes.append(milliseconds("/route", {"input": REQUEST, "dry_run": True}))
            checks.append(milliseconds("/healthz"))
            time.sleep(0.1)
        done.result()
    print(f"import of {len(records) * 10} examples: {time.monotonic() - started:.0f} s")
    for name, times in (("/route", routes), ("/healthz", checks)):
        print(f"  {name} meanwhile: median {median(times):.1f} ms, worst {max(times):.0f} ms")


def two_cores_over_one(store: Path) -> bool:
    """Alternates the two setups, since a shared machine's speed drifts by a third between runs."""
    runs = [(throughput(store, CORES[:1]), throughput(store, CORES)) for _ in range(LOAD_RUNS)]
    ratios = sorted(two / one for one, two in runs)
    one, two = (median(column) for column in zip(*runs, strict=True))
    rates = f"{one:.0f} choices/s on one core, {two:.0f} on two"
    return report(f"{rates}; ratio, from {ratios[0]:.2f} to {ratios[-1]:.2f}", median(ratios), 1.7)


def cost(folder: Path) -> bool:
    store, records, met = folder / "router.db", agents(1500), []

    def choice(measured: Router, size: str, target: float) -> None:
        whole, bare = passes_per_choice(measured, folder)
        measure = f"{size}: a choice takes {whole:.2f} ms and a pass {bare:.2f} ms; ratio"
        met.append(report(measure, whole / bare, high=target))

    with router(store, CORES) as measured:
        measured.call("/agents", records[:150])
        choice(measured, "150 agents, 1,500 examples", 1.3)
    met.append(two_cores_over_one(store))
    with router(store, CORES) as measured:
        import_while_routing(measured, records[150:])
        choice(measured, "1,500 agents, 15,000 examples", 2.5)
        met.append(report("  peak memory in MB", measured.peak_megabytes(), high=250))
    started = time.monotonic()
    with router(store, CORES) as measured:
        measured.decide()
        print(f"  from a restart to the first decision: {time.monotonic() - started:.1f} s")
        started = time.monotonic()
        measured.call("/overlaps")
        print(f"  /overlaps: {time.monotonic() - started:.1f} s")
    return all(met)


def main(names: list[str]) -> bool:
    measures = {"cost": cost, "overload": overload, "admin": admin}
    if unknown := set(names) - set(measures):
        sys.exit(f"unknown measure {min(unknown)}; choose from {', '.join(measures)}")
    met = []
    for name in names or measures:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(measures[name](Path(scratch)))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
