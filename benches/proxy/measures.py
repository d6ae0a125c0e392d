"""Takes each measure, and prints it beside its target. A figure is the median of several runs."""

import http.client
import json
import os
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from statistics import median, quantiles
from typing import Any
from urllib.request import urlopen

import budget
import rig
from features import growth, table
from front_ends import QUESTION, user
from rig import Load, Server
from tables import report

RUNS = 5
# The machine's speed drifts within seconds, so rates are compared in many short rounds.
ROUNDS = 21
REQUEST = {"input": QUESTION}


def rate_ratio(ours: Sequence[Load], theirs: Sequence[Load]) -> tuple[float, str]:
    ratios = sorted(our.rate / their.rate for our, their in zip(ours, theirs, strict=True))
    low, middle, high = quantiles(ratios)
    rates = " against ".join(f"{median(it.rate for it in runs):,.0f}" for runs in (ours, theirs))
    return middle, f"{middle:.3f} times (quartiles {low:.3f} and {high:.3f}); {rates}"


def speed(upstream: Server) -> None:
    kind = "TLS" if upstream.ca_file else "plain HTTP"
    with ExitStack() as stack:
        starts = [rig.router(upstream), rig.baseline(upstream)]
        if earlier := os.environ.get("EARLIER_BIN"):
            starts.append(rig.router(upstream, binary=earlier))
        servers = [stack.enter_context(start) for start in starts]
        rounds = [[rig.wrk(server, REQUEST, 1) for server in servers] for _ in range(ROUNDS + 1)]
        peak = servers[0].megabytes("VmHWM")
    # The first round opens the connections.
    ours, nginx, *others = zip(*rounds[1:], strict=True)
    ratio, figure = rate_ratio(ours, nginx)
    report(f"Requests a second over nginx, {kind}", figure, "at least 0.24", ratio >= 0.24)
    for theirs in others:
        ratio, figure = rate_ratio(ours, theirs)
        report(f"Requests a second over EARLIER_BIN, {kind}", figure, "at least 1", ratio >= 1)
    tail = median(it.p99_ms / it.p50_ms for it in ours)
    times = f"{median(it.p99_ms for it in ours):.1f} and {median(it.p50_ms for it in ours):.1f} ms"
    report(f"p99 over p50, {kind}", f"{tail:.2f} times; {times}", "at most 3", tail <= 3)
    report(f"Peak memory, {kind}", f"{peak:.1f} MB", "under 40 MB", peak < 40)


def tls(_: Server) -> None:
    with rig.certificates() as folder, rig.upstream(folder) as upstream:
        speed(upstream)


def chat(upstream: Server) -> None:
    """Compares chats that have no conversation id with `/route`. Every request is different."""
    path, last = "/v1/chat/completions", user(f"{REQUEST['input']} <n>")
    with ExitStack() as stack:
        starts = [rig.router(upstream)]
        if earlier := os.environ.get("EARLIER_BIN"):
            starts.append(rig.router(upstream, binary=earlier))
        servers = [stack.enter_context(start) for start in starts]
        known: list[Any] = []
        for number in range(4):
            known.append(user(f"Question {number}"))
            body = json.dumps({"model": "router", "messages": known}).encode()
            for server in servers:
                with urlopen(server.url + path, body) as reply:
                    answer = json.load(reply)["choices"][0]["message"]
            known.append(answer)
        for name, messages in {
            "First messages": [last],
            "Fifth messages": [*known, last],
            "Fifth messages of unknown chats": [user("Hello <n>"), *known[1:], last],
        }.items():
            request = {"model": "router", "messages": messages}
            rounds = [
                [
                    rig.wrk(servers[0], REQUEST, 1),
                    *(rig.wrk(server, request, 1, path=path) for server in servers),
                ]
                for _ in range(ROUNDS // 2)
            ]
            routed, ours, *others = zip(*rounds, strict=True)
            report(f"{name} over `/route`", rate_ratio(ours, routed)[1], "none", True)
            for theirs in others:
                ratio, figure = rate_ratio(ours, theirs)
                report(f"{name} over EARLIER_BIN", figure, "at least 0.8", ratio >= 0.8)


def persist(upstream: Server) -> None:
    """Sends a little over 2,000 requests a second for long enough that old records are pruned."""
    settings = "decisions.persist = true\nserver.record_inputs = true"
    with rig.router(upstream, settings=settings) as router:
        load = rig.wrk(router, REQUEST, 60, pause_ms=13)
        with urlopen(f"{router.url}/metrics") as reply:
            lines = reply.read().decode().splitlines()
    series = "router_decision_log_dropped_total "
    dropped = next(int(line.removeprefix(series)) for line in lines if line.startswith(series))
    figure = f"{dropped:,} of {load.requests:,}, at {load.rate:,.0f} a second"
    reached = dropped == 0 and load.rate >= 2000
    report("Records dropped with `decisions.persist`", figure, "none at 2,000 a second", reached)


def memory(upstream: Server) -> None:
    """Samples memory during a single run of a million requests."""
    samples, requests = [], 0
    with rig.router(upstream) as router:
        while requests < 1_000_000 and len(samples) < 100:
            requests += rig.wrk(router, REQUEST, 5).requests
            samples.append(router.megabytes())
        peak = router.megabytes("VmHWM")
    figure = (
        f"{samples[0]:.1f} MB after 5 s, {samples[-1]:.1f} MB after {requests:,}; peak {peak:.1f}"
    )
    flat = requests >= 1_000_000 and samples[-1] <= samples[0] * 1.1
    report("Memory under that load", figure, "under 40 MB, flat", peak < 40 and flat)


def at_once(server: Server, count: int) -> float:
    """Returns the time in seconds from the first connection to the last reply."""
    body = json.dumps(REQUEST)
    head = f"POST /route HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    request = f"{head}\r\n\r\n{body}".encode()
    with ExitStack() as stack:
        # This uses plain sockets, because an event loop would be slower than the router itself.
        clients = [stack.enter_context(socket.socket()) for _ in range(count)]
        started = time.perf_counter()
        for client in clients:
            client.connect(("127.0.0.1", server.port))
            client.sendall(request)
        for client in clients:
            reply = client.recv(4096)
            if not (reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"}")):
                raise RuntimeError(reply)
        return time.perf_counter() - started


def burst(upstream: Server) -> None:
    runs = []
    for _ in range(RUNS):
        with rig.router(upstream, agent="/agent/1s") as router:
            runs.append((at_once(router, 1000), router.megabytes("VmHWM")))
    seconds, megabytes = (median(column) for column in zip(*runs, strict=True))
    figure, reached = f"{seconds:.2f} s, {megabytes:.0f} MB", seconds <= 1.5 and megabytes < 150
    report("1,000 at once to an agent of 1 s", figure, "1.5 s, under 150 MB", reached)


def timed(server: Server, request: dict[str, Any], calls: int) -> float:
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    started = time.perf_counter()
    connection.request("POST", "/route", json.dumps(request))
    reply = json.load(connection.getresponse())
    seconds = time.perf_counter() - started
    connection.close()
    if reply["status"] != "ok" or len(reply["results"]) != calls:
        raise RuntimeError(reply)
    return seconds


def fan_out(upstream: Server) -> None:
    with rig.router(upstream, "/model/all-of-20", "/agent/100ms", 20) as router:
        for mode in ("PARALLEL", "PARALLEL_SUBSCRIBE"):
            request = {**REQUEST, "activation_threshold": 0.5, "tool_execution_mode": mode}
            one = {**request, "max_agents": 1}
            ratio = median(timed(router, request, 20) / timed(router, one, 1) for _ in range(RUNS))
            measure = f"20 agents of 100 ms over one, `{mode}`"
            report(measure, f"{ratio:.2f} times", "at most 1.1", ratio <= 1.1)


def cost(router: Server, request: dict[str, Any]) -> float:
    """Returns the router's CPU time for one request, in microseconds."""
    before = router.cpu_seconds()
    load = rig.wrk(router, request, 2, connections=8)
    return (router.cpu_seconds() - before) / load.requests * 1e6


def compare(measure: str, small: Callable[[], float], large: Callable[[], float]) -> None:
    runs = [(small(), large()) for _ in range(RUNS)]
    ratio = median(more / less for less, more in runs)
    less, more = (median(column) for column in zip(*runs, strict=True))
    report(measure, f"{ratio:.1f} times; {less:,.0f} and {more:,.0f} µs", "at most 10", ratio <= 10)


def more_agents(upstream: Server, mode: str, request: dict[str, Any]) -> None:
    with (
        rig.router(upstream, f"/model/{mode}-20", agents=20) as few,
        rig.router(upstream, f"/model/{mode}-200", agents=200) as many,
    ):
        measure = f"CPU for 200 agents over 20, {mode} mode"
        compare(measure, lambda: cost(few, request), lambda: cost(many, request))


def scaling(upstream: Server) -> None:
    more_agents(upstream, "choice", REQUEST)
    more_agents(upstream, "threshold", {**REQUEST, "activation_threshold": 0.5})


def memory_budget(upstream: Server) -> None:
    for flood in budget.floods():
        result = budget.run(upstream, flood)
        statuses = ", ".join(f"{n:,} with {status}" for status, n in result.statuses.items())
        figure = f"{result.growth:.1f} times the budget; {statuses}"
        target = f"at most {budget.ALLOWED_GROWTH}"
        report(flood.name, figure, target, result.growth <= budget.ALLOWED_GROWTH)


def main() -> None:
    measures = {
        "speed": speed,
        "tls": tls,
        "chat": chat,
        "persist": persist,
        "memory": memory,
        "burst": burst,
        "fan-out": fan_out,
        "scaling": scaling,
        "budget": memory_budget,
    }
    # These take the words that select their rows, as in `features=mcp,a2a`.
    tables = {"features": table.measure, "growth": growth.measure}
    known = [*measures, *tables]
    chosen = [argument.partition("=") for argument in sys.argv[1:] or known]
    for name, _, words in chosen:
        if name not in known:
            sys.exit(f"no measure is named {name}; there are {', '.join(known)}")
        if words and name not in tables:
            sys.exit(f"the rows of {name} cannot be selected; those of {' and '.join(tables)} can")
    os.sched_setaffinity(0, {rig.LOAD_CORE})
    with rig.upstream() as upstream:
        for name, _, words in chosen:
            if name in tables:
                tables[name](upstream, words.split(","))
            else:
                measures[name](upstream)


if __name__ == "__main__":
    main()
