"""Tests of the `chat` model and of `[llm]` against a real Ollama.

SmolLM2 is too small to route well, so these tests do not check which agent wins. They check that
the router's probabilities match the server's reply, which a proxy between the two records.
"""

import json
import math

import httpx
import pytest

from harness.waiting import within

AGENTS = {
    "billing": "Invoices, charges and refunds",
    "support": "Crashes and other technical problems",
    "Travel Desk": "Flights and hotels",
}
REQUEST = "I was charged twice"


@pytest.fixture
def proxy(ollama, start_recorder):
    def forward(call):
        reply = httpx.post(ollama.url + call.path, json=call.body, timeout=120)
        return reply.status_code, reply.json()

    return start_recorder(forward)


@pytest.fixture
def chat_router(ollama, proxy, agent, start_router):
    def start(**keys):
        url = f"{proxy.url}/v1/chat/completions"
        model = {"kind": "chat", "url": url, "model": ollama.model, "timeout_ms": 100_000}
        router = start_router(models=[model | keys])
        for name, description in AGENTS.items():
            router.register(name, agent.url, description=description)
        return router

    return start


def shares(call, labels):
    """The labels' probabilities. A label that is not listed may have had the least listed one."""
    top = call.reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    listed = [(t["token"].strip(' "*(').lower(), math.exp(t["logprob"])) for t in top]
    mass = [sum(p for token, p in listed if token == label) for label in labels]
    unlisted = min(1 - sum(p for _, p in listed), mass.count(0) * min(p for _, p in listed))
    return [each / (sum(mass) + unlisted) for each in mass]


def test_a_choice_has_the_probabilities_of_the_servers_logprobs(chat_router, proxy, agent):
    decision = chat_router().route(REQUEST)["decision"]
    [call] = proxy.calls
    expected = dict(zip(AGENTS, shares(call, "abc"), strict=True))
    assert decision["probabilities"] == pytest.approx(expected)
    assert decision["selected"] == [max(expected, key=expected.get)]
    assert [call.body["input"] for call in agent.calls] == [REQUEST]


def test_yes_no_answers_have_the_probabilities_of_the_servers_logprobs(chat_router, proxy):
    decision = chat_router().route(REQUEST, activation_threshold=0.5)["decision"]
    expected = {}
    for name in AGENTS:
        [call] = [c for c in proxy.calls if f"'{name}'" in c.body["messages"][-1]["content"]]
        expected[name] = shares(call, ["yes", "no"])[0]
    assert decision["probabilities"] == pytest.approx(expected)
    assert decision["selected"] == [name for name, p in expected.items() if p >= 0.5]
    assert decision["usage"] == {
        "input_tokens": sum(call.reply["usage"]["prompt_tokens"] for call in proxy.calls),
        "output_tokens": sum(call.reply["usage"]["completion_tokens"] for call in proxy.calls),
    }


def test_stated_probabilities_are_the_ones_that_the_model_wrote(chat_router, proxy):
    router = chat_router(probabilities="stated")
    reply = router.http.post("/route", json={"input": REQUEST, "activation_threshold": 0.5}).json()
    [call] = proxy.calls
    written = json.loads(call.reply["choices"][0]["message"]["content"])
    ids = ["billing", "support", "Travel_Desk"]
    assert set(written) <= set(ids)
    # The numbers that such a small model writes may differ from one processor to the next.
    if all(0 <= p <= 1 for p in written.values()):
        expected = {name: written.get(id, 0) for name, id in zip(AGENTS, ids, strict=True)}
        assert reply["decision"]["probabilities"] == expected
    else:
        assert "outside 0..1" in reply["detail"]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"model": "absent"}, "check model"),
        ({"probabilities": "logprobs", "top_logprobs": 21}, 'probabilities = "auto"'),
    ],
)
def test_the_servers_own_error_is_passed_on_with_the_fix(chat_router, proxy, keys, advice):
    reply = chat_router(**keys).http.post("/route", json={"input": REQUEST})
    assert (reply.status_code, reply.json()["code"]) == (502, "decision_failed")
    assert proxy.calls[-1].reply["error"]["message"] in reply.json()["detail"]
    assert advice in reply.json()["detail"]


def test_a_model_that_writes_bad_examples_or_none_breaks_nothing(ollama, agent, start_router):
    url = f"{ollama.url}/v1/chat/completions"
    router = start_router(llm={"model": ollama.model, "url": url, "timeout_ms": 100_000})
    for name, description in AGENTS.items():
        router.register(name, agent.url, description=description)

    def has_been_tried(it):
        return it.get("generation", {"state": "failed"})["state"] == "failed"

    within(120, lambda: all(map(has_been_tried, router.http.get("/agents").json()["agents"])))
    for it in router.http.get("/agents").json()["agents"]:
        assert it.get("generated_examples") or it["generation"]["error"]
    reply = router.route(REQUEST)
    assert (reply["status"], reply["decision"]["model"]) == ("ok", ollama.model)
    (status,) = router.http.get("/learning").json()["routers"]
    assert (status["local_share"], status["labels"]["model"]) == (0, 0)
