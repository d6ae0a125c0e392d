"""Measures the local model when it has more requests than it can decide."""

import asyncio
import json
import os
import random
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import CORES, Router, agents, report, router

AGENTS = 150
CAPACITY_CLIENTS = 4
CAPACITY_SECONDS = 5
OVERLOAD_FACTOR = 2
OVERLOAD_SECONDS = 20
GIVE_UP_SECONDS = 2
BUSY_CLIENTS = 32
ADDED_AGENTS = 5
IMPORTED_AGENTS = 1000
IMPORT_RUNS = 5
# It is never asked, since nothing is routed.
UNUSED_MODEL = "[[models]]\nkind = 'systemone'\nmodel = 'unused'\nurl = 'http://model.invalid/'"
SENTENCES = [example for agent in agents(AGENTS) for example in agent["examples"]]


@dataclass
class Reply:
    # None if the client gave up.
    status: int | None
    seconds: float


def text(length: int) -> str:
    words: list[str] = []
    while len(words) < length:
        words += f"{random.choice(SENTENCES).capitalize()}.".split()
    return " ".join(words[:length])


async def decide(port: int, words: int, give_up: float | None = None) -> Reply:
    body = json.dumps({"input": text(words), "dry_run": True})
    head = f"POST /route HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n"
    started = time.monotonic()
    try:
        async with asyncio.timeout(give_up):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with closing(writer):
                writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
                status = int((await reader.read()).split(maxsplit=2)[1])
    except TimeoutError:
        status = None
    return Reply(status, time.monotonic() - started)


async def busy_client(port: int, words: Callable[[], int], stop: asyncio.Event) -> int:
    """Sends one request after another, and returns how many were answered."""
    answered = 0
    while not stop.is_set():
        answered += (await decide(port, words())).status == 200
    return answered


async def capacity(port: int, words: Callable[[], int]) -> float:
    """Returns the decisions per second from clients that keep the encoder busy but not full."""
    stop, started = asyncio.Event(), time.monotonic()
    asyncio.get_running_loop().call_later(CAPACITY_SECONDS, stop.set)
    clients = [busy_client(port, words, stop) for _ in range(CAPACITY_CLIENTS)]
    return sum(await asyncio.gather(*clients)) / (time.monotonic() - started)


async def open_loop(port: int, words: Callable[[], int], rate: float) -> list[Reply]:
    """Sends requests on a fixed schedule, whether or not the earlier ones have been answered."""
    started, requests = time.monotonic(), []
    for number in range(round(rate * OVERLOAD_SECONDS)):
        await asyncio.sleep(started + number / rate - time.monotonic())
        requests.append(asyncio.create_task(decide(port, words(), GIVE_UP_SECONDS)))
    return await asyncio.gather(*requests)


def overload_with(measured: Router, inputs: str, words: Callable[[], int]) -> bool:
    rate = asyncio.run(capacity(measured.port, words))
    replies = asyncio.run(open_loop(measured.port, words, OVERLOAD_FACTOR * rate))
    answers = [reply.seconds * 1000 for reply in replies if reply.status == 200]
    refusals = [reply.seconds * 1000 for reply in replies if reply.status == 503]
    print(f"{inputs}, at {OVERLOAD_FACTOR} times the capacity of {rate:.1f} a second:")
    for name, times in (("answered", answers), ("refused", refusals)):
        print(f"  {len(times)} {name}, in a median of {median(times or [0]):.0f} ms")
    print(f"  {len(replies) - len(answers) - len(refusals)} abandoned or failed")
    share = 100 * len(answers) / (rate * OVERLOAD_SECONDS)
    enough = report("  % of capacity answered in time", share, low=80)
    return report("  slowest refusal in ms", max(refusals, default=0), high=100) and enough


def overload(folder: Path) -> bool:
    random.seed(1)
    with router(folder / "router.db", CORES) as measured:
        measured.call("/agents", agents(AGENTS))
        long = overload_with(measured, "300-word inputs", lambda: 300)
        mixed = overload_with(measured, "10 to 3,000 words", lambda: random.choice((10, 50, 3000)))
    return long and mixed


async def beside_busy_clients(measured: Router) -> bool:
    async def seconds(path: str, body: object = None) -> float:
        started = time.monotonic()
        await asyncio.to_thread(measured.call, path, body)
        return time.monotonic() - started

    stop = asyncio.Event()
    clients = [busy_client(measured.port, lambda: 300, stop) for _ in range(BUSY_CLIENTS)]
    running = asyncio.gather(*clients)
    await asyncio.sleep(2)
    adding = [await seconds("/agents", new) for new in agents(AGENTS + ADDED_AGENTS)[AGENTS:]]
    overlaps = await seconds("/overlaps")
    stop.set()
    await running
    print(f"beside {BUSY_CLIENTS} busy clients with 300-word inputs:")
    print(f"  /overlaps: {overlaps:.1f} s")
    return report(f"  slowest of {ADDED_AGENTS} additions of an agent, in s", max(adding), high=1)


def editing_over_adding(folder: Path) -> bool:
    """Times `agents import`. The model is remote, because encoding would hide the store's cost."""

    def seconds(measured: Router, retries: int) -> float:
        same = {"url": "http://agent.invalid/", "description": "Orders", "retries": retries}
        file = json.dumps([{"name": f"agent-{n}", **same} for n in range(IMPORTED_AGENTS)])
        command = [os.environ["DECISION_ROUTER_BIN"], "agents", "import", "-"]
        command += ["--server", f"127.0.0.1:{measured.port}"]
        started = time.monotonic()
        subprocess.run(command, input=file, text=True, check=True, capture_output=True)
        return time.monotonic() - started

    runs = []
    for run in range(IMPORT_RUNS):
        with router(folder / f"import-{run}.db", CORES, UNUSED_MODEL) as measured:
            runs.append((seconds(measured, 0), seconds(measured, 1)))
    adding, editing = (median(column) for column in zip(*runs, strict=True))
    times = f"adding takes {adding:.2f} s, and editing {editing:.2f} s"
    return report(f"importing {IMPORTED_AGENTS} agents: {times}; ratio", editing / adding, high=4)


def admin(folder: Path) -> bool:
    with router(folder / "router.db", CORES) as measured:
        measured.call("/agents", agents(AGENTS))
        met = asyncio.run(beside_busy_clients(measured))
    return editing_over_adding(folder) and met
