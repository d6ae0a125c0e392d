"""Measures the local model's cost against its targets, and exits with 1 if one is missed."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from typing import Any

CORES = sorted(os.sched_getaffinity(0))[:2]
REQUEST = "please tell me how i can change the delivery address of my last order"
REQUEST_TOKENS = 16
ROUNDS = 300
LOAD_RUNS = 5
LOAD_SECONDS = 5
FRAMES = (
    "how do i {verb} the {thing} of my {owner}",
    "i would like to {verb} my {owner} {thing} {when}",
    "can you please {verb} the {thing} for this {owner} {when}",
    "why was i not able to {verb} a {thing} on the {owner}",
    "help me {verb} our {owner} {thing}, it has to be done {when}",
)
VERBS = "change cancel check renew share print confirm find delete approve"
THINGS = "address price date status name limit report password plan receipt"
OWNERS = "order flight card account hotel loan car phone policy parcel course ticket lease meal gym"
WHENS = ("today", "by friday", "next week", "right now", "before noon", "in march", "tonight")


def agents(count: int) -> list[dict[str, Any]]:
    """Generates up to 1,500 agents with ten examples each. No two examples are the same."""
    draw = random.Random(1)
    topics = [(v, t, o) for v in VERBS.split() for t in THINGS.split() for o in OWNERS.split()]
    draw.shuffle(topics)
    records = []
    for verb, thing, owner in topics[:count]:
        words = {"verb": verb, "thing": thing, "owner": owner}
        texts = {frame.format(when=when, **words) for frame in FRAMES for when in WHENS}
        records.append(
            {
                "name": f"{verb}-{owner}-{thing}",
                "url": "http://agent.invalid/",
                "examples": draw.sample(sorted(texts), 10),
            }
        )
    return records


@dataclass
class Router:
    port: int
    pid: int
    log: Path

    def call(self, path: str, body: Any = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=900)) as connection:
            connection.request("POST" if body else "GET", path, body and json.dumps(body))
            reply = connection.getresponse()
            text = reply.read().decode()
        if reply.status >= 300:
            raise RuntimeError(f"{path}: {text}")
        return text

    def decide(self, **settings: Any) -> float:
        """Returns the duration of one decision in milliseconds. No agent is called."""
        reply = self.call("/route", {"input": REQUEST, "dry_run": True, **settings})
        return float(json.loads(reply)["decision"]["duration_ms"])

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6


@contextmanager
def router(store: Path, cores: list[int], log_level: str = "info") -> Iterator[Router]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("ROUTER_")}
    env |= {"ROUTER_LISTEN": "127.0.0.1:0", "ROUTER_STORE": f"sqlite://{store}"}
    binary = os.path.abspath(os.environ["DECISION_ROUTER_BIN"])
    command = ["taskset", "-c", ",".join(map(str, cores)), binary, "serve"]
    with tempfile.NamedTemporaryFile() as file:
        log = Path(file.name)
        process = subprocess.Popen(command, env=env | {"RUST_LOG": log_level}, stderr=file)
        try:
            while not (port := re.search(r"listening on http://[\d.]+:(\d+)", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.02)
            yield Router(int(port[1]), process.pid, log)
        finally:
            process.terminate()
            process.wait()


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


def report(measure: str, value: float, low: float = 0, high: float = float("inf")) -> bool:
    met = low <= value <= high
    target = f"at least {low}" if low else f"at most {high}"
    print(f"{measure}: {value:.2f} ({target}{'' if met else ', MISSED'})", flush=True)
    return met


def two_cores_over_one(store: Path) -> bool:
    """Alternates the two setups, since a shared machine's speed drifts by a third between runs."""
    runs = [(throughput(store, CORES[:1]), throughput(store, CORES)) for _ in range(LOAD_RUNS)]
    ratios = sorted(two / one for one, two in runs)
    one, two = (median(column) for column in zip(*runs, strict=True))
    rates = f"{one:.0f} choices/s on one core, {two:.0f} on two"
    return report(f"{rates}; ratio, from {ratios[0]:.2f} to {ratios[-1]:.2f}", median(ratios), 1.7)


def main(folder: Path) -> bool:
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
