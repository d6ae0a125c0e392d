"""Runs the router under test in the same way as a user would."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import tomli_w

from harness.processes import Process, running

# The router's own deadline for a request is shorter, so its error is the one that a test sees.
CLIENT_SECONDS = 150


@dataclass
class Router:
    url: str
    # This client takes relative paths, and sends the config's first key if there is one.
    http: httpx.Client
    process: Process

    def register(self, name: str, url: str, **fields: Any) -> dict[str, Any]:
        reply = self.http.post("/agents", json={"name": name, "url": url, **fields})
        assert reply.status_code == 201, reply.text
        return reply.json()

    def route(self, input: Any, **fields: Any) -> dict[str, Any]:
        reply = self.http.post("/route", json={"input": input, **fields})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def metric(self, series: str) -> float:
        lines = self.http.get("/metrics").text.splitlines()
        (line,) = [line for line in lines if line.startswith(f"{series} ")]
        return float(line.removeprefix(series))


def binary() -> str:
    path = os.environ.get("DECISION_ROUTER_BIN")
    if not path:
        raise RuntimeError("run these tests with tests/interop/run, or set DECISION_ROUTER_BIN")
    return path


@contextmanager
def serving(
    folder: Path,
    config: Mapping[str, Any],
    env: Mapping[str, str] | None = None,
    launcher: Sequence[str] = (),
) -> Iterator[Router]:
    """Starts a router in `folder` with this config. Its store is in memory by default."""
    file = folder / "router.toml"
    file.write_text(tomli_w.dumps({"store": {"url": "memory"}, **config}))
    command = [*launcher, binary(), "serve", "--config", file, "--listen", "127.0.0.1:0"]
    keys = config.get("keys")
    headers = {"Authorization": f"Bearer {keys[0]['key']}"} if keys else {}
    with running(command, env, cwd=folder) as process:
        url = process.wait_for(r"listening on (http://127\.0\.0\.1:\d+)")[1]
        with httpx.Client(base_url=url, headers=headers, timeout=CLIENT_SECONDS) as http:
            yield Router(url, http, process)
