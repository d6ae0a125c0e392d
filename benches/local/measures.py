"""Measures the local model's cost against its targets, and exits with 1 if one is missed."""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from harness import CORES, REQUEST, Router, agents, report, router
from labels import labels
from load import admin, overload
from speed import against_baseline, speed

LOAD_RUNS = 5
LOAD_SECONDS = 5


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


def scale(folder: Path) -> bool:
    store, records = folder / "router.db", agents(1500)
    with router(store, CORES) as measured:
        measured.call("/agents", records[:150])
    met = [two_cores_over_one(store)]
    with router(store, CORES) as measured:
        import_while_routing(measured, records[150:])
        met.append(against_baseline(measured, "1,500 agents", 2.5))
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
    measures = {it.__name__: it for it in (speed, scale, overload, admin, labels)}
    if unknown := set(names) - set(measures):
        sys.exit(f"unknown measure {min(unknown)}; choose from {', '.join(measures)}")
    met = []
    for name in names or measures:
        with tempfile.TemporaryDirectory() as scratch:
            met.append(measures[name](Path(scratch)))
    return all(met)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
