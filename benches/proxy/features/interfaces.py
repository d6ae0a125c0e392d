"""The front ends and the agent protocols. The request and the answer have the same size."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import front_ends
from features.agents import text
from features.routers import Router, Start, Testbed
from features.stores import Store
from features.timing import BATCH_SECONDS, Feature, Scene
from front_ends import Call, ask, chat, message, response, route, user

CHUNKS = 50
UNIT = "chunks"


def with_agents(kind: str, chunks: int | None = None) -> Start:
    """The agents answer with `chunks` chunks, or else with as many as the scene's size."""

    @contextmanager
    def start(testbed: Testbed, store: Store, size: int) -> Iterator[Router]:
        with testbed.router(store) as router:
            testbed.register(router, kind, chunks or size)
            yield router

    return start


def sized(call: Callable[..., Call], **options: object) -> Callable[[int], Call]:
    return lambda size: call(text(size), text(size), **options)


def new_chat(call: Callable[..., Call], stream: bool) -> Callable[[int], Call]:
    return lambda size: call([user(f"<n> {text(size)}")], text(size), stream)


def through_front_ends(stream: bool) -> list[Feature]:
    """`ask` begins a conversation, and a task is also a stored run."""
    suffix = "/streamed" if stream else ""
    in_conversation = partial(sized, route, stream=stream, conversation_id="<n>")
    return [
        Feature(f"route{suffix}", sized(route, stream=stream)),
        Feature(f"chat{suffix}", new_chat(chat, stream), linger=BATCH_SECONDS),
        Feature(f"responses{suffix}", new_chat(response, stream), linger=BATCH_SECONDS),
        Feature(f"mcp{suffix}", sized(ask, stream=stream), in_conversation()),
        Feature(f"a2a{suffix}", sized(message, stream=stream), in_conversation(stored_run=True)),
    ]


def with_long_requests() -> list[Feature]:
    def long(call: Callable[..., Call], **options: object) -> Callable[[int], Call]:
        return lambda size: call("A line of a report.\n" * (size * 50), text(1), **options)

    in_conversation = partial(long, route, conversation_id="<n>")
    return [
        Feature("route/long", long(route)),
        Feature("mcp/long", long(ask), in_conversation()),
        Feature("a2a/long", long(message), in_conversation(stored_run=True)),
    ]


def protocol(name: str, stream: bool = False) -> Feature:
    return Feature(f"agent/{name}{'/streamed' if stream else ''}", sized(route, stream=stream))


FIND_AGENTS = Feature(
    "mcp/find_agents",
    lambda size: front_ends.find_agents(text(size)),
    lambda size: front_ends.dry_run(text(size)),
)
# The rows of the front ends use `http` agents, so `route` is also that protocol's row.
SCENES = [
    Scene(with_agents("http"), CHUNKS, UNIT, [*through_front_ends(False), FIND_AGENTS]),
    Scene(with_agents("sse"), CHUNKS, UNIT, through_front_ends(True)),
    Scene(with_agents("http", 1), 100, "KB", with_long_requests()),
    *(
        Scene(with_agents(name), CHUNKS, UNIT, [protocol(name), protocol(name, stream=True)])
        for name in ("openai", "a2a", "adk")
    ),
    Scene(with_agents("mcp"), CHUNKS, UNIT, [protocol("mcp")]),
]
