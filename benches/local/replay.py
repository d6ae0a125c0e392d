#!/usr/bin/env python3
"""Replays recorded traffic through a router that learns or has an LLM, and checks its figures.

Usage: DECISION_ROUTER_BIN=... benches/local/replay.py DATA_DIR [REPLAY...]

DATA_DIR holds the evaluation tasks. The replays are choice, threshold, hint3, new-agent,
bounded, generated, llm and templated, which are the default, and short, which CI runs. Exits with
1 if a figure misses its target.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

from harness import CORES, Router, report, router  # noqa: E402
from teacher import Teacher, serving  # noqa: E402

TASKS = ("clinc-intents", "banking77")
GENERATED_FLOORS = {
    "clinc-intents": 92.4,
    "banking77": 81.0,
    # One of its cases is 0.7 points, and the result differs by one case between machines.
    "campus": 94.0,
    "hint3-sofmattress": 80.0,
}


@dataclass(frozen=True)
class Case:
    input: str
    expected: list[str]
    teacher: str | None
    probability: float


@dataclass(frozen=True)
class Result:
    case: Case
    selected: list[str]
    is_local: bool
    remote_calls: int

    def agrees(self) -> bool:
        return self.selected == ([self.case.teacher] if self.case.teacher else [])


def read_cases(file: Path) -> list[Case]:
    """Where a case has no recorded answer, its own label is the teacher's."""
    cases = []
    for line in file.read_text(encoding="utf-8").splitlines():
        case = json.loads(line)
        own = {"agent": next(iter(case["expected"]), None), "probability": 0.95}
        answer = case.get("teacher", own)
        cases.append(Case(case["input"], case["expected"], answer["agent"], answer["probability"]))
    return cases


def read_agents(task: Path, examples: bool = False) -> list[dict[str, Any]]:
    agents = json.loads((task / "agents.json").read_text(encoding="utf-8"))
    return [it if examples else it | {"examples": []} for it in agents]


@dataclass
class Replay:
    router: Router
    teacher: Teacher

    def register(self, agents: list[dict[str, Any]]) -> None:
        self.router.call("/agents", [it | {"url": f"{self.teacher.url}agent"} for it in agents])

    def run(self, cases: list[Case]) -> list[Result]:
        self.teacher.answers |= {it.input: (it.teacher, it.probability) for it in cases}
        results, counted = [], self.teacher.calls
        for case in cases:
            decision = json.loads(self.router.call("/route", {"input": case.input}))["decision"]
            if any("failed" in warning for warning in decision.get("warnings", [])):
                raise RuntimeError(decision["warnings"])
            # An audit runs in the background, so it may be counted with a later request.
            calls = self.teacher.calls - counted
            counted += calls
            results.append(Result(case, decision["selected"], decision["model"] == "local", calls))
        return results


@contextmanager
def learning(agents: list[dict[str, Any]], routing: str = "", local: str = "") -> Iterator[Replay]:
    with serving() as teacher, tempfile.TemporaryDirectory() as folder:
        config = f"{teacher.config(local)}[routing]\n{routing}\n"
        with router(Path(folder, "store.db"), CORES, config) as running:
            replay = Replay(running, teacher)
            replay.register(agents)
            yield replay


@contextmanager
def with_llm(task: Path, agents: list[dict[str, Any]], models: str = "") -> Iterator[Replay]:
    """Yields once the task's recorded examples are in use, and then checks the files on disk."""
    with serving() as teacher, tempfile.TemporaryDirectory() as folder:
        teacher.examples = json.loads((task / "generated.json").read_text(encoding="utf-8"))
        with router(Path(folder, "store.db"), CORES, teacher.llm_config() + models) as running:
            replay = Replay(running, teacher)
            replay.register(agents)
            while '"generation"' in (listed := running.call("/agents?limit=1000")):
                if '"state":"failed"' in listed:
                    raise RuntimeError(f"{task.name}: some examples were not written")
                time.sleep(0.5)
            yield replay
            stored = b"".join(file.read_bytes() for file in Path(folder).iterdir())
        known = json.dumps([agents, teacher.examples], ensure_ascii=False)
        # A shorter text may be on disk by chance.
        inputs = [it for it in teacher.answers if len(it) >= 12 and it not in known]
        if found := [it for it in inputs if it.encode() in stored]:
            raise RuntimeError(f"{task.name}: requests are on disk: {found[:3]}")


def percent(values: list[Any]) -> float:
    return 100 * sum(values) / len(values) if values else 100


def summarize(
    name: str, results: list[Result], calls: float, gap: float = 1.5, agree: float = 94
) -> list[bool]:
    """The limits for remote calls, lost accuracy and agreement are in percent."""
    right = percent([it.selected == it.case.expected for it in results])
    cases = [it.case for it in results]
    teacher = percent([it.expected == ([it.teacher] if it.teacher else []) for it in cases])
    local = [it.agrees() for it in results if it.is_local]
    remote = percent([it.remote_calls for it in results])
    print(f"{name}: {len(local)} of the last {len(results)} were answered locally")
    print(f"{name}, accuracy %: {right:.2f}, and the teacher's {teacher:.2f}")
    return [
        report(f"{name}, remote calls %", remote, high=calls),
        report(f"{name}, local answers that agree %", percent(local), low=agree),
        report(f"{name}, points below the teacher", teacher - right, -100, gap),
    ]


def whole(task: Path, name: str, calls: float, routing: str = "", local: str = "") -> list[bool]:
    with learning(read_agents(task), routing, local) as replay:
        results = replay.run(read_cases(task / "traffic.jsonl"))
    return summarize(f"{task.name}, {name}", results[-1000:], calls)


def choice(data: Path) -> list[bool]:
    return [met for task in TASKS for met in whole(data / task, "choice", 35)]


def threshold(data: Path) -> list[bool]:
    routing = "activation_threshold = 0.5"
    return [met for task in TASKS for met in whole(data / task, "threshold", 35, routing)]


def bounded(data: Path) -> list[bool]:
    return whole(data / "banking77", "max_learned 800", 100, local="max_learned = 800")


def hint3(data: Path) -> list[bool]:
    task = data / "hint3-sofmattress"
    with learning(read_agents(task, examples=True), "min_probability = 0.5") as replay:
        results = replay.run(read_cases(task / "dev.jsonl"))[-200:]
    local = [it.agrees() for it in results if it.is_local]
    print(f"{task.name}: {len(local)} of the last 200 were answered locally")
    measure = f"{task.name}, local answers that agree %"
    return [not local or report(measure, percent(local), low=92)]


def new_agent(data: Path) -> list[bool]:
    """Holds back every fifteenth agent. Until they are added, the teacher sends the requests of
    each to the agent that it most often confuses with it."""
    met = []
    for name in TASKS:
        agents, cases = read_agents(data / name), read_cases(data / name / "traffic.jsonl")
        held = {it["name"] for it in agents[7::15]}
        pairs = Counter[tuple[str | None, str | None]]()
        for case in cases:
            for expected in case.expected:
                pairs.update([(case.teacher, expected), (expected, case.teacher)])
        others = [it["name"] for it in agents if it["name"] not in held]
        stand_in = {new: max(others, key=lambda it, new=new: pairs[new, it]) for new in held}
        before = [replace(it, teacher=stand_in.get(it.teacher, it.teacher)) for it in cases[:3000]]
        with learning([it for it in agents if it["name"] not in held]) as replay:
            replay.run(before)
            replay.register([it for it in agents if it["name"] in held])
            results = replay.run(cases[3000:])
        for span, part in [("first 500", results[:500]), ("next 1,500", results[500:])]:
            own = [it.agrees() for it in part if it.case.teacher in held]
            remote = percent([it.remote_calls for it in part])
            print(f"{name}, new agents, {span}: {len(own)} are theirs; remote calls {remote:.1f} %")
            met.append(report(f"{name}, new agents, {span}: they get %", percent(own), low=80))
    return met


def generated(data: Path) -> list[bool]:
    """Scores the local model alone, on the cases that have a right agent."""
    met = []
    for name, floor in GENERATED_FLOORS.items():
        task = data / name
        cases = [it for it in read_cases(task / "dev.jsonl") if it.expected]
        with with_llm(task, read_agents(task), '[[models]]\nkind = "local"\n') as replay:
            right = percent([it.selected[0] in it.case.expected for it in replay.run(cases)])
        met.append(report(f"{name}, top-1 with generated examples %", right, low=floor))
    return met


def hand_over(task: Path, step: int, count: int) -> list[Result]:
    """Replays `count` requests of every `step`th agent, and leaves out the first 500 results."""
    agents = read_agents(task)[::step]
    names = {it["name"] for it in agents}
    cases = [it for it in read_cases(task / "traffic.jsonl") if it.teacher in names]
    with with_llm(task, agents) as replay:
        return replay.run(cases[:count])[500:]


def llm(data: Path) -> list[bool]:
    met = []
    for name, calls in zip(TASKS, (30, 60), strict=True):
        results = hand_over(data / name, 1, 1500)
        met += summarize(f"{name}, [llm] alone", results, calls, gap=1, agree=93.5)
    return met


def templated(data: Path) -> list[bool]:
    """Sends nine requests from one template before each of 1,000 varied ones, and scores those."""
    met = []
    for name, agent in zip(TASKS, ("order_status", "card_arrival"), strict=True):
        task, cases = data / name, []
        for varied in read_cases(task / "traffic.jsonl")[:1000]:
            for _ in range(9):
                text = f"Track order number {100_000 + 37 * len(cases)}"
                cases.append(Case(text, [agent], agent, 0.95))
            cases.append(varied)
        agents = read_agents(task)
        for setup, start in [("learn", learning(agents)), ("[llm] alone", with_llm(task, agents))]:
            with start as replay:
                results = replay.run(cases)
            title = f"{name}, templated, {setup}"
            met += summarize(f"{title}, varied ones", results[9::10], 100, gap=3, agree=92)
            remote = percent([it.remote_calls for it in results])
            met.append(report(f"{title}, remote calls for all %", remote, high=20))
    return met


def short(data: Path) -> list[bool]:
    """Replays only the requests of 30 agents, so that each has enough in a fifth of the time."""
    task = data / "clinc-intents"
    agents = read_agents(task)[::5]
    names = {it["name"] for it in agents}
    cases = [it for it in read_cases(task / "traffic.jsonl") if it.teacher in names]
    with learning(agents) as replay:
        results = replay.run(cases)
    # Over so few requests, the gap to the teacher's accuracy is too noisy to check.
    met = summarize(f"{task.name}, 30 agents", results[-500:], 35, gap=100)
    name = f"{task.name}, 30 agents, [llm] alone"
    met += summarize(name, hand_over(task, 5, 1000), 30, gap=100, agree=93.5)
    return met + hint3(data) + generated(data)


def main() -> None:
    replays: dict[str, Callable[[Path], list[bool]]] = {
        "choice": choice,
        "threshold": threshold,
        "hint3": hint3,
        "new-agent": new_agent,
        "bounded": bounded,
        "generated": generated,
        "llm": llm,
        "templated": templated,
    }
    names = sys.argv[2:] or list(replays)
    replays["short"] = short
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_dir() or not set(names) <= set(replays):
        sys.exit(__doc__)
    met = [met for name in names for met in replays[name](Path(sys.argv[1]))]
    if not all(met):
        sys.exit(f"{met.count(False)} of {len(met)} figures fall short")


if __name__ == "__main__":
    main()
