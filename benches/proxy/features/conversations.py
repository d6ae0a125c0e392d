"""One more turn of a conversation, through each front end."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from features.agents import text
from features.routers import Router, Testbed
from features.stores import Store
from features.timing import BATCH_SECONDS, Feature, Scene
from front_ends import Call, ask, chat, message, response, route, user

CHUNKS = 10
ANSWER = text(CHUNKS)
QUESTION = "What became of the refund for order <n>"
ID = "long"


def earlier(turns: int) -> list[Any]:
    answer = {"role": "assistant", "content": ANSWER}
    return [it for n in range(turns) for it in (user(f"Tell me about order {n}"), answer)]


def read(turns: int) -> Call:
    def test(reply: str) -> bool:
        return len(json.loads(reply)["history"]) == 2 * turns

    return Call(f"/conversations/{ID}", test=test)


def continued(call: Call) -> Call:
    """A turn that could not read or store its history still succeeds, but with a warning."""
    test = call.test
    call.test = lambda reply: test(reply) and '"warnings":["' not in reply
    return call


def turn(_: int, stored_run: bool = False) -> Call:
    return continued(route(QUESTION, ANSWER, stored_run=stored_run, conversation_id=ID))


def whole_chat(call: Callable[..., Call]) -> Callable[[int], Call]:
    return lambda turns: continued(call([*earlier(turns), user(QUESTION)], ANSWER))


@contextmanager
def start(testbed: Testbed, store: Store, turns: int) -> Iterator[Router]:
    """The stored conversation is at its limit, so that it keeps its length while it is timed."""
    with testbed.router(store, f"conversations.max_turns = {2 * turns}") as router:
        testbed.register(router, chunks=CHUNKS)
        for n in range(turns):
            router.send(turn(n))
            router.send(chat(earlier(n + 1)[:-1], ANSWER))
        router.send(read(turns))
        yield router
        if (count := store.count("router_conversations")) != 1:
            raise RuntimeError(f"the turns went to {count} conversations")


FEATURES = [
    Feature("conversation/route", turn),
    Feature("conversation/chat", whole_chat(chat), linger=BATCH_SECONDS),
    Feature("conversation/responses", whole_chat(response), linger=BATCH_SECONDS),
    Feature(
        "conversation/mcp", lambda _: continued(ask(QUESTION, ANSWER, conversation_id=ID)), turn
    ),
    Feature(
        "conversation/a2a",
        lambda _: continued(message(QUESTION, ANSWER, contextId=ID)),
        lambda turns: turn(turns, stored_run=True),
    ),
    Feature("conversation/read", read),
]
SCENES = [Scene(start, 10, "turns", FEATURES)]
