"""What the measures share: generated agents, a router process, and the report of a figure."""

import json
import os
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

CORES = sorted(os.sched_getaffinity(0))[:2]
REQUEST = "please tell me how i can change the delivery address of my last order"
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


def agents(count: int, examples: int = 10) -> list[dict[str, Any]]:
    """Generates up to 1,500 agents with up to 23 examples each. No two examples are the same."""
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
                "examples": draw.sample(sorted(texts), examples),
            }
        )
    return records


@dataclass
class Router:
    port: int
    pid: int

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
def router(store: Path, cores: list[int], config: str = "") -> Iterator[Router]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("ROUTER_")}
    env |= {"ROUTER_LISTEN": "127.0.0.1:0", "ROUTER_STORE": f"sqlite://{store}"}
    env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
    binary = os.path.abspath(os.environ["DECISION_ROUTER_BIN"])
    settings = store.with_suffix(".toml")
    settings.write_text(config, encoding="utf-8")
    command = ["taskset", "-c", ",".join(map(str, cores)), binary, "serve", "--config", settings]
    with tempfile.NamedTemporaryFile(dir=store.parent, delete=False) as file:
        log = Path(file.name)
        process = subprocess.Popen(command, env=env | {"RUST_LOG": "info"}, stderr=file)
        try:
            while not (port := re.search(r"listening on http://[\d.]+:(\d+)", log.read_text())):
                if process.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.02)
            yield Router(int(port[1]), process.pid)
        finally:
            process.terminate()
            process.wait()


def report(measure: str, value: float, low: float = 0, high: float = float("inf")) -> bool:
    met = low <= value <= high
    target = f"at least {low}" if low > 0 else f"at most {high}"
    print(f"{measure}: {value:.2f} ({target}{'' if met else ', MISSED'})", flush=True)
    return met
