"""Checks the router against the hosted APIs, as far as their vendors' SDKs describe them.

Each mock server validates what the router sends against the SDK's request type, rejecting unknown
fields, and validates its own reply against the SDK's response type.
"""

import json
import math
from functools import cache

import pytest
from jsonschema_rs import ValidationError, validator_for
from openai.types import Decision, DecisionCreateParams
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter
from typesafe_sdk import Choice, TypeSafeClient
from typesafe_sdk._schemas import models as typesafe

KEY = "test-key-0123456789"
AGENTS = {"billing": "Refunds", "Travel Desk": "Flights"}
# Indexed by the position of the option or question. The last is for "none of these".
WEIGHTS = [0.2, 0.7, 0.1]


def conforming(shape, value):
    """Returns the value, after checking that it has this type and no unknown fields."""
    validator(shape).validate(value)
    return value


@cache
def validator(shape):
    """Uses JSON Schema, because pydantic itself does not validate the items of an `Iterable`."""
    schema = TypeAdapter(shape).json_schema()
    for part in [schema, *schema["$defs"].values()]:
        if "properties" in part:
            part["additionalProperties"] = False
    return validator_for(schema)


def system_one(call):
    answers = {}
    questions = conforming(typesafe.SystemOneRequest, call.body)["questions"]
    for weight, (name, question) in zip(WEIGHTS, questions.items(), strict=False):
        answers[name] = {"type": "noul", "noul": weight}
        if question["type"] == "choice":
            weights = dict(zip(question["criteria"], WEIGHTS, strict=False))
            choice = {"choice": max(weights, key=weights.get), "confidence": 0.5}
            answers[name] = {"type": "choice", "probabilities": weights, **choice}
    usage = {"input_tokens": 9, "output_tokens": 1}
    reply = {"model": "m-1", "answers": answers, "usage": usage}
    return conforming(typesafe.SystemOneResponse, reply)


def decisions(call):
    answers = []
    questions = conforming(DecisionCreateParams, call.body)["questions"]
    for weight, question in zip(WEIGHTS, questions, strict=False):
        answer = {"probability": weight}
        if question["type"] == "choice":
            options = zip(question["choices"], WEIGHTS, strict=False)
            weights = [{"value": option["value"], "probability": p} for option, p in options]
            answer = {"choice": weights[1]["value"], "confidence": 0.5, "probabilities": weights}
        answers.append({"type": question["type"], "name": question["name"], **answer})
    usage = {
        "input_tokens": 9,
        "output_tokens": 1,
        "total_tokens": 10,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return conforming(Decision, {"model": "m-1", "answers": answers, "usage": usage})


def completion(content, logprobs=None):
    message = {"role": "assistant", "content": content}
    choice = {"index": 0, "finish_reason": "stop", "message": message, "logprobs": logprobs}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
    head = {"id": "c1", "object": "chat.completion", "created": 0, "model": "m-1"}
    return conforming(ChatCompletion, head | {"choices": [choice], "usage": usage})


def chat(call):
    task = conforming(CompletionCreateParamsNonStreaming, call.body)["messages"][-1]["content"]
    weights = dict(zip("ABC", WEIGHTS, strict=True))
    if "Yes or No" in task:
        yes = WEIGHTS[0 if "'billing'" in task else 1]
        weights = {"Yes": yes, "No": 1 - yes}
    top = [{"token": t, "logprob": math.log(p), "bytes": None} for t, p in weights.items()]
    return completion(top[0]["token"], {"content": [top[0] | {"top_logprobs": top}]})


def stated(call):
    asked = conforming(CompletionCreateParamsNonStreaming, call.body)["response_format"]
    ids = asked["json_schema"]["schema"]["properties"]
    return completion(json.dumps(dict(zip(ids, WEIGHTS, strict=False))))


@pytest.mark.parametrize(
    ("keys", "double"),
    [
        pytest.param({"kind": "systemone"}, system_one, id="systemone"),
        pytest.param({"kind": "openai-decisions"}, decisions, id="openai-decisions"),
        pytest.param({"kind": "chat"}, chat, id="chat"),
        pytest.param({"kind": "chat", "probabilities": "stated"}, stated, id="stated"),
    ],
)
@pytest.mark.parametrize("mode", [{"min_probability": 0.5}, {"activation_threshold": 0.5}], ids=str)
def test_requests_and_replies_are_of_the_sdks_types(
    keys, double, mode, start_router, start_recorder, agent
):
    model = start_recorder(double)
    router = start_router(models=[keys | {"url": model.url, "model": "m", "api_key": KEY}])
    for name, description in AGENTS.items():
        router.register(name, agent.url, description=description, examples=['A "first" one'])
    history = [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "Hi", "agent": "billing"},
    ]
    for input, fields in [
        ("To Oslo", {}),
        ({"to": "Oslo"}, {}),
        ("And back", {"history": history}),
    ]:
        model.calls.clear()
        decision = router.route(input, **mode, **fields)["decision"]
        assert (decision["selected"], decision["model"]) == (["Travel Desk"], "m-1")
        assert [decision["probabilities"][name] for name in AGENTS] == pytest.approx(WEIGHTS[:2])
        assert decision["usage"]["input_tokens"] == 9 * len(model.calls)
        assert {call.headers["Authorization"] for call in model.calls} == {f"Bearer {KEY}"}


def test_a_choice_is_sent_just_as_typesafes_own_client_sends_it(
    start_router, start_recorder, agent
):
    model = start_recorder(system_one)
    criteria = {"billing": "Refunds", "travel": "Flights"}
    question = Choice(
        instructions="Which agent is best suited to handle this request?", criteria=criteria
    )
    with TypeSafeClient(api_key=KEY, base_url=model.url) as client:
        client.system_one({"request": "To Oslo"}, {"agent": question}, model="jev-latest")
    router = start_router(
        models=[{"kind": "systemone", "url": f"{model.url}/v1/systemone", "api_key": KEY}]
    )
    for name, description in criteria.items():
        router.register(name, agent.url, description=description)
    router.route("To Oslo")
    theirs, ours = [(c.method, c.path, c.headers["Authorization"], c.body) for c in model.calls]
    assert ours == theirs


@pytest.mark.parametrize("fault", [{"instructions": None}, {"criteria": {}}, {"type": "noul"}])
def test_the_type_check_finds_a_fault_inside_a_list(fault):
    question = {"type": "predicate", "instructions": "Is it?"}
    conforming(DecisionCreateParams, {"model": "m", "input": "x", "questions": [question]})
    faulty = {"model": "m", "input": "x", "questions": [question | fault]}
    with pytest.raises(ValidationError):
        conforming(DecisionCreateParams, faulty)
