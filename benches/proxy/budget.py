"""Floods a router whose memory is capped, with requests that make it allocate far more than they
send. The clients read no reply until all of them have sent their requests."""

import json
import socket
import subprocess
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import front_ends
import rig
from rig import Server

BUDGET_BYTES = 64 * 2**20
ALLOWED_GROWTH = 3
MB = 10**6
# By default the allocator maps a gigabyte in advance, which the cap could not take back.
ENV = {"MIMALLOC_ARENA_EAGER_COMMIT": "0", "RUST_LOG": "error"}


@dataclass
class Flood:
    name: str
    count: int
    request: dict[str, Any]
    path: str = "/route"
    agent: str = "/agent/3s"
    agents: int = 3
    model: str = "/model/choice-3"
    # Requests to send one after another before the flood.
    earlier: tuple[dict[str, Any], ...] = ()


@dataclass
class Result:
    # The growth of peak memory, as a multiple of the budget.
    growth: float
    statuses: Counter[str]


def floods() -> Iterator[Flood]:
    template = "word " * 380 + "{{description}}" * 8
    yield Flood(
        "100 requests with their own question template, 2,000 agents",
        100,
        {"input": "hi", "activation_threshold": 0.5, "relevance_question_template": template},
        agents=2000,
        model="/agent/3s",
    )
    turn = {"input": "hi", "agent": "a0", "conversation_id": "long"}
    long_turn = {**turn, "agent": "quick", "input": "word " * 20_000}
    yield Flood("4,000 turns of one 1 MB conversation", 4000, turn, earlier=(long_turn,) * 10)
    tagged = {"input": "hi", "agent": "a0", "tags": ["a"] * 100_000}
    yield Flood("200 lists of 100,000 tags", 200, tagged)
    yield Flood("300 inputs of 1 MB", 300, {"input": "x" * MB})
    yield Flood("4,000 inputs of 100 KB", 4000, {"input": "x" * 100_000})
    message = {"role": "user", "content": "x" * MB}
    chat = {"model": "router", "messages": [message]}
    yield Flood("300 chat messages of 1 MB", 300, chat, path="/v1/chat/completions")
    for kind, stream in (("replies", False), ("streamed replies", True)):
        name = f"300 {kind} of a million control characters"
        yield Flood(name, 300, {"input": "hi", "stream": stream}, agent="/agent/escapes")
    chat = {"model": "router", "messages": [{"role": "user", "content": "hi"}], "stream": True}
    name = "300 streamed chat replies of a million control characters"
    yield Flood(name, 300, chat, path="/v1/chat/completions", agent="/agent/escapes")
    for kind, text, agent in (
        ("requests of 1 MB", "x" * MB, "/agent/3s"),
        ("replies of a million control characters", "hi", "/agent/escapes"),
    ):
        ask = front_ends.rpc("tools/call", {"name": "ask", "arguments": {"request": text}})
        yield Flood(f"300 MCP {kind}", 300, ask, path="/mcp", agent=agent)
        task = front_ends.message(text, stream=True).body
        yield Flood(f"300 streamed A2A {kind}", 300, task, path="/a2a", agent=agent)
    yield Flood("4,000 small requests", 4000, {"input": "hi"})


def post(server: Server, request: dict[str, Any]) -> None:
    url = f"http://127.0.0.1:{server.port}/route"
    with urllib.request.urlopen(url, json.dumps(request).encode(), timeout=30) as reply:
        reply.read()


def status_of(client: socket.socket) -> str:
    with suppress(ConnectionError):
        if head := client.recv(len("HTTP/1.1 200"), socket.MSG_WAITALL):
            return head[-3:].decode()
    return "closed"


def send(server: Server, flood: Flood) -> Counter[str]:
    """Returns how many replies had each status."""
    body = json.dumps(flood.request, separators=(",", ":"))
    head = f"POST {flood.path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    request = f"{head}\r\n\r\n{body}".encode()
    with ExitStack() as stack:
        clients = []
        for _ in range(flood.count):
            client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
            clients.append(stack.enter_context(client))
            # The router may refuse the request before it has arrived in full.
            with suppress(ConnectionError):
                client.sendall(request)
        time.sleep(2)
        return Counter(status_of(client) for client in clients)


def run(upstream: Server, flood: Flood) -> Result:
    """Fails if the router does not survive the flood."""
    settings = f"""
        limits.max_buffered_bytes = {BUDGET_BYTES}
        limits.max_in_flight_per_agent = 4096
        [[agents]]
        name = "quick"
        url = "http://127.0.0.1:{upstream.port}/agent/reading"
    """
    small = {"input": "hi", "agent": "quick"}
    with rig.router(upstream, flood.model, flood.agent, flood.agents, settings, ENV) as router:
        post(router, small)
        idle = router.megabytes()
        cap = int(router.megabytes("VmData") * MB) + ALLOWED_GROWTH * BUDGET_BYTES
        subprocess.run(["prlimit", f"--pid={router.pid}", f"--data={cap}"], check=True)
        for request in flood.earlier:
            post(router, request)
        statuses = send(router, flood)
        time.sleep(1)
        post(router, small)
        return Result((router.megabytes("VmHWM") - idle) * MB / BUDGET_BYTES, statuses)
