"""Fixtures for a browser, and for a router whose decisions are controlled by the input."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser, Page

from console.steps import ADMIN_KEY, ROUTE_KEY
from harness.browser import chromium, watched_page
from harness.recorder import Call, Recorder, Responder
from harness.router import Router


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser: Browser, start_router: Callable[..., Router]) -> Iterator[Page]:
    """Depends on `start_router` so that it closes first, and cannot poll a stopped router."""
    with watched_page(browser) as page:
        yield page


@pytest.fixture
def release(start_recorder: Callable[[Responder], Recorder]) -> Iterator[threading.Event]:
    """An event for a slow server to wait on. It is set before the servers are stopped."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def model(start_recorder: Callable[[Responder], Recorder]) -> Recorder:
    """A System One server that returns the probabilities in the input (`a=0.9 b=0.1`), or 0."""

    def answer(call: Call) -> dict[str, Any]:
        stated = dict(re.findall(r"(\w+)=(0\.\d+)", json.dumps(call.body["state"])))

        def weigh(name: str) -> float:
            return float(stated.get("none" if name.startswith("none") else name, 0))

        def one(id: str, question: dict[str, Any]) -> dict[str, Any]:
            if question["type"] != "choice":
                return {"type": "noul", "noul": weigh(id)}
            weights = {name: weigh(name) for name in question["criteria"]}
            best = max(weights, key=weigh)
            return {"type": "choice", "choice": best, "probabilities": weights}

        return {"answers": {id: one(id, q) for id, q in call.body["questions"].items()}}

    return start_recorder(answer)


@pytest.fixture
def serve(start_router: Callable[..., Router], model: Recorder) -> Callable[..., Router]:
    """Starts a router with that model, and any other sections of a config."""
    entry = {"kind": "systemone", "url": model.url, "model": "double", "max_questions": 1000}
    return lambda **config: start_router(
        **{"models": [entry], "server": {"record_inputs": True}, **config}
    )


@pytest.fixture
def router(serve: Callable[..., Router], agent: Recorder) -> Router:
    """A router with the agents billing, support and sales."""
    router = serve()
    for name in ["billing", "support", "sales"]:
        router.register(name, f"{agent.url}/{name}", description=f"All about {name}")
    return router


@pytest.fixture
def keyed(serve: Callable[..., Router], agent: Recorder) -> Router:
    """A router with an admin key, a route key and one agent."""
    keys = [
        {"name": "ops", "key": ADMIN_KEY, "role": "admin"},
        {"name": "app", "key": ROUTE_KEY, "role": "route"},
    ]
    return serve(keys=keys, agents=[{"name": "billing", "url": agent.url}])


@pytest.fixture
def team_keys() -> list[dict[str, Any]]:
    """An admin key without tags, and one each for hr and shop, whose secret is that name."""
    teams = [{"name": tag, "key": tag, "role": "admin", "tags": [tag]} for tag in ["hr", "shop"]]
    return [{"name": "ops", "key": ADMIN_KEY, "role": "admin"}, *teams]
