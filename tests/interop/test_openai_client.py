"""Tests of the official `openai` client against the router's OpenAI-compatible API."""

import openai
import pytest

KEY = "a-key-for-the-tests"
AGENTS = {"billing": "Invoices, charges and refunds", "weather": "Weather forecasts for any city"}
REFUND = {"role": "user", "content": "Please refund my last invoice"}


@pytest.fixture
def agents(start_recorder):
    def respond(call):
        return (500, "it broke") if call.body["input"] == "fail" else f"{call.path[1:]} answers"

    return start_recorder(respond)


@pytest.fixture
def client(start_router, agents):
    router = start_router(
        keys=[{"name": "ops", "key": KEY, "role": "admin"}],
        routers={"all": {"activation_threshold": 1e-9}},
    )
    for name, description in AGENTS.items():
        router.register(name, f"{agents.url}/{name}", description=description)
    # Strict validation makes the client raise on any reply that does not match its own types.
    with openai.OpenAI(
        base_url=f"{router.url}/v1", api_key=KEY, _strict_response_validation=True
    ) as client:
        yield client


def ask(client, *messages, model="router", **options):
    completion = client.chat.completions.create(model=model, messages=messages, **options)
    return completion.choices[0].message.content


def test_routers_and_agents_are_listed_as_models(client):
    ids = [model.id for model in client.models.list()]
    assert ids == ["router", "router/all", "agent/billing", "agent/weather"]
    assert [client.models.retrieve(id).id for id in ids] == ids


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("router", "billing answers"),
        ("agent/weather", "weather answers"),
        ("router/all", "### billing\n\nbilling answers\n\n### weather\n\nweather answers"),
    ],
)
def test_a_completion_is_the_same_streamed_or_not(client, model, text):
    assert ask(client, REFUND, model=model, temperature=0.2, user="ann") == text
    usage = {"include_usage": True}
    with client.chat.completions.stream(model=model, messages=[REFUND], stream_options=usage) as s:
        final = s.get_final_completion()
    assert (final.choices[0].message.content, final.choices[0].finish_reason) == (text, "stop")
    assert final.usage is not None
    chunks = client.chat.completions.create(model=model, messages=[REFUND], stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text


def test_a_follow_up_stays_with_its_agent_who_gets_the_system_message(client, agents):
    chat = [
        {"role": "system", "content": "You handle invoices and refunds."},
        {"role": "user", "content": [{"type": "text", "text": "Will it rain in Lisbon?"}]},
    ]
    chat += [{"role": "assistant", "content": ask(client, *chat)}]
    assert ask(client, *chat, {"role": "user", "content": "And tomorrow?"}) == "weather answers"
    assert [turn["role"] for turn in agents.calls[-1].body["history"]] == [
        "system",
        "user",
        "assistant",
    ]


def test_a_header_names_the_conversation(client, agents):
    for _ in range(2):
        ask(client, REFUND, extra_headers={"X-Conversation-Id": "c"})
    history = agents.calls[-1].body["history"]
    assert [turn["content"] for turn in history] == [REFUND["content"], "billing answers"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failed_agent_raises_and_is_not_called_again(client, agents, stream):
    request = {"model": "agent/billing", "messages": [{"role": "user", "content": "fail"}]}
    assert client.max_retries > 0
    with pytest.raises(openai.APIError, match="billing answered with the status 500") as raised:
        list(client.chat.completions.create(**request, stream=stream))
    assert "it broke" in raised.value.body["detail"]
    assert len(agents.calls) == 1


def test_each_mistake_raises_the_clients_own_error(client):
    with pytest.raises(openai.NotFoundError) as raised:
        ask(client, REFUND, model="gpt-4o")
    assert raised.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as raised:
        ask(client, {"role": "system", "content": "Be brief."})
    assert raised.value.param == "messages"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
