"""Tests of the `chat` model against a real Ollama.

SmolLM2 is too small to route well, so these tests do not check which agent wins. They check that
the router's probabilities match the server's reply, which a proxy between the two records.
"""

import json
import math

import httpx
import pytest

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
    top = call.reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
    mass = [
        sum(math.exp(t["logprob"]) for t in top if t["token"].strip(' "*(').lower() == label)
        for label in labels
    ]
    return [each / sum(mass) for each in mass]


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
    assert list(written) == ["billing", "support", "Travel_Desk"]
    # The numbers that such a small model writes may differ from one processor to the next.
    if all(0 <= p <= 1 for p in written.values()):
        expected = dict(zip(AGENTS, written.values(), strict=True))
        assert reply["decision"]["probabilities"] == expected
    else:
        assert "outside 0..1" in reply["detail"]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [({"model": "absent"}, "check model"), ({"top_logprobs": 21}, "lower top_logprobs")],
)
def test_the_servers_own_error_is_passed_on_with_the_fix(chat_router, proxy, keys, advice):
    reply = chat_router(**keys).http.post("/route", json={"input": REQUEST})
    [call] = proxy.calls
    assert (reply.status_code, reply.json()["code"]) == (502, "decision_failed")
    assert call.reply["error"]["message"] in reply.json()["detail"]
    assert advice in reply.json()["detail"]
