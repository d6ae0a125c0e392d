"""The routers that are timed, and the servers around them."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from itertools import count
from typing import Any

import rig
from features import agents, stores
from front_ends import Call
from rig import Server

ADMIN_KEY = "admin-key-of-the-benchmark"
REMOTE_MODEL = "/model/choice-3"
WAIT_SECONDS = 60
# Unique numbers, all of the same length.
NUMBERS = count(10**6)


def key(name: str, secret: str, tags: list[str] | None = None) -> str:
    """Returns the configuration of an admin key."""
    limit = f"tags = {json.dumps(tags)}" if tags else ""
    return f'\n[[keys]]\nname = "{name}"\nkey = "{secret}"\nrole = "admin"\n{limit}\n'


def wait_until(what: str, condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError(f"waited {WAIT_SECONDS} s for {what}")
        time.sleep(0.05)


@dataclass
class Router:
    server: Server
    store: stores.Store
    connection: HTTPConnection

    def send(self, call: Call) -> str:
        """Returns the reply, and fails unless it passes the call's test."""
        number = str(next(NUMBERS))
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Type": "application/json"}
        headers |= {name: value.replace("<n>", number) for name, value in call.headers.items()}
        body = call.body and json.dumps(call.body).replace("<n>", number).encode()
        self.connection.request(call.method if body else "GET", call.path, body, headers)
        reply = self.connection.getresponse()
        text = reply.read().decode()
        if reply.status >= 300 or not call.test(text):
            raise RuntimeError(f"{call.path} gave {reply.status}: {text[:1000]} ... {text[-1000:]}")
        return text

    def get(self, path: str) -> Any:
        return json.loads(self.send(Call(path)))

    def cpu_seconds(self) -> float:
        return self.server.cpu_seconds() + self.store.cpu_seconds()

    def wait_until_idle(self) -> None:
        def is_idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.1)
            return self.cpu_seconds() - before < 0.005

        wait_until("the router to be idle", is_idle)


@dataclass
class Testbed:
    upstream: Server
    agents: agents.Agents
    stores: stores.Stores

    @contextmanager
    def router(
        self,
        store: stores.Store,
        settings: str = "",
        model: str | None = REMOTE_MODEL,
        probe: str = "/readyz",
    ) -> Iterator[Router]:
        settings = f'store.url = "{store.url}"\n{settings}{key("admin", ADMIN_KEY)}'
        start = rig.router(
            self.upstream,
            model,
            agents=0,
            settings=settings,
            env={"RUST_LOG": "error"},
            probe=probe,
        )
        with start as server:
            connection = HTTPConnection("127.0.0.1", server.port, timeout=rig.START_SECONDS)
            with closing(connection):
                yield Router(server, store, connection)

    def register(self, router: Router, kind: str = "http", chunks: int = 1) -> None:
        """Adds the remote model's three candidates. It always chooses `a0`."""
        record = {"description": "Invoices and refunds", **self.agents.record(kind, chunks)}
        router.send(Call("/agents", [{"name": f"a{n}", **record} for n in range(3)]))

    @contextmanager
    def prepared(self, start: "Start", kind: str, size: int) -> Iterator[Router]:
        with self.stores.empty(kind) as store, start(self, store, size) as router:
            yield router


# Fills an empty store to a size, and runs a router on it.
Start = Callable[[Testbed, stores.Store, int], AbstractContextManager[Router]]


@contextmanager
def serving(upstream: Server) -> Iterator[Testbed]:
    with agents.serving() as stand_ins, stores.serving() as databases:
        yield Testbed(upstream, stand_ins, databases)
