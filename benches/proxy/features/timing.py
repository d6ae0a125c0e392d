"""What can be timed, and how: CPU time for one call, with one call under way at a time."""

import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from features.routers import Router, Start
from front_ends import Call

ROUNDS = 5
# Longer than the router waits before it writes a batch.
BATCH_SECONDS = 0.12

# A request, or a function that runs a command. Each fails unless it has had its effect.
Action = Call | Callable[[Router], None]


@dataclass
class Feature:
    name: str
    # Gives the action for a size.
    action: Callable[[int], Action]
    # The call to `/route` that stores the same.
    counterpart: Callable[[int], Call] | None = None
    # How long one round repeats the action.
    seconds: float = 0.05
    # How long the clock runs on afterwards, for work that the router does after its reply.
    linger: float = 0


@dataclass
class Scene:
    """Features that can share a router."""

    start: Start
    # The small size, and what it counts.
    size: int
    unit: str
    features: list[Feature]


@dataclass
class Timer:
    router: Router
    feature: Feature
    size: int

    def cpu_seconds(self) -> float:
        """Adds up the router, the database server and the commands that have ended."""
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        return self.router.cpu_seconds() + commands.ru_utime + commands.ru_stime

    def microseconds(self, warm_up: bool = False) -> float:
        action, calls = self.feature.action(self.size), 0
        before = self.cpu_seconds()
        until = time.monotonic() + (0.02 if warm_up else self.feature.seconds)
        while calls == 0 or time.monotonic() < until:
            if isinstance(action, Call):
                self.router.send(action)
            else:
                action(self.router)
            calls += 1
        time.sleep(self.feature.linger)
        return (self.cpu_seconds() - before) / calls * 1e6


def take_turns(timers: Sequence[Timer], rounds: int = ROUNDS) -> list[Sequence[float]]:
    """Returns each timer's rounds. They alternate, because a machine's speed drifts."""
    for timer in timers:
        # The router may have closed the connection while another one was being prepared.
        timer.router.connection.close()
        timer.microseconds(warm_up=True)
    return list(zip(*([it.microseconds() for it in timers] for _ in range(rounds)), strict=True))


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> float:
    return median(our / their for our, their in zip(ours, theirs, strict=True))
