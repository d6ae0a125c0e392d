"""The fixtures that any test module may use."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

# This must run before the harness is imported, so that its failed assertions show their values.
pytest.register_assert_rewrite("harness")

from harness import desk as desks  # noqa: E402
from harness import ollama as ollamas  # noqa: E402
from harness import postgres  # noqa: E402
from harness.recorder import Recorder, Responder, recording  # noqa: E402
from harness.router import Router, serving  # noqa: E402


def pytest_configure() -> None:
    # A developer's own settings would override a test's config file, and could name a hosted model.
    for name in [name for name in os.environ if name.startswith(("ROUTER_", "OTEL_"))]:
        del os.environ[name]
    os.environ.pop("RUST_LOG", None)
    for name in ["NO_PROXY", "no_proxy"]:
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1,localhost"]))


@pytest.fixture
def start_router(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Router]]:
    """Starts a router from the sections of its config: `start_router(models=[{...}])`."""
    with ExitStack() as stack:

        def start(env: dict[str, str] | None = None, **config: Any) -> Router:
            return stack.enter_context(serving(tmp_path_factory.mktemp("router"), config, env))

        yield start


@pytest.fixture
def start_recorder() -> Iterator[Callable[[Responder], Recorder]]:
    """Starts a server that replies with what a function returns for each call."""
    with ExitStack() as stack:
        yield lambda respond: stack.enter_context(recording(respond))


@pytest.fixture
def agent(start_recorder: Callable[[Responder], Recorder]) -> Recorder:
    """Serves any number of `http` agents: `{agent.url}/NAME` replies `{"agent": "NAME"}`."""
    return start_recorder(lambda call: {"agent": call.path.lstrip("/")})


@pytest.fixture
def desk() -> Iterator[desks.Desk]:
    """Serves an `http` agent that asks a question, sends files, fails, or holds its reply."""
    with desks.serving() as server:
        yield server


@pytest.fixture(scope="session")
def ollama() -> Iterator[ollamas.Ollama]:
    with ollamas.serving() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server() -> Iterator[postgres.Database]:
    with postgres.serving() as server:
        yield server


@pytest.fixture
def database(postgres_server: postgres.Database) -> postgres.Database:
    """An empty PostgreSQL database."""
    return postgres_server.sibling()
