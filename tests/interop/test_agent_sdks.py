"""Tests of agent SDKs, with their default settings, against the OpenAI-compatible API."""

import asyncio
import json

import openai
import pytest
from agents.extensions.handoff_filters import remove_all_tools

import agents as sdk
from harness import node

KEY = "a-key-for-the-tests"
TWO_TURNS = ["Will it rain in Lisbon?", "And tomorrow?"]
TOOL_TURNS = ["Is it wet in Oslo", "And in Rome"]
TOOL_ANSWERS = ["The tool says: rain in Oslo", "The tool says: rain in Rome"]

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
each_llm = pytest.mark.parametrize("model", ["agent/llm", "agent/thinker"])


def complete(request):
    """Calls the first tool with the user's last word, and then repeats the tool's result."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        message, reason = {"content": f"The tool says: {last['content']}"}, "stop"
    else:
        arguments = json.dumps({"city": last["content"].split()[-1]})
        function = {"name": request["tools"][0]["function"]["name"], "arguments": arguments}
        call = {"id": f"call_{len(request['messages'])}", "type": "function", "function": function}
        message, reason = {"content": None, "tool_calls": [call]}, "tool_calls"
    return {"choices": [{"message": message, "finish_reason": reason}]}


def think(request):
    """Like `complete`, but sends reasoning with each call, and demands it back."""
    calls = [message for message in request["messages"] if message.get("tool_calls")]
    if any(message.get("reasoning_content") != "I need a tool." for message in calls):
        return 400, "reasoning_content is missing"
    reply = complete(request)
    reply["choices"][0]["message"]["reasoning_content"] = "I need a tool."
    return reply


@pytest.fixture
def peers(start_recorder):
    def respond(call):
        if call.path == "/thinker":
            return think(call.body)
        if call.path == "/llm":
            return complete(call.body)
        return (500, "it broke") if call.body["input"] == "fail" else f"{call.path[1:]} answers"

    return start_recorder(respond)


@pytest.fixture
def router(start_router, peers, monkeypatch):
    """Starts a router, and points every client at it through the usual environment variables."""
    router = start_router(keys=[{"name": "ops", "key": KEY, "role": "admin"}])
    router.register("billing", f"{peers.url}/billing", description="Invoices and refunds")
    router.register("weather", f"{peers.url}/weather", description="Weather forecasts")
    llm = {"protocol": "openai", "model": "m", "description": "Writes poems"}
    router.register("llm", f"{peers.url}/llm", **llm)
    router.register("thinker", f"{peers.url}/thinker", **llm)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{router.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    # The Agents SDK would otherwise send its traces to OpenAI.
    sdk.set_tracing_disabled(True)
    return router


def assert_follow_up_reached_weather(peers):
    history = peers.calls[-1].body["history"]
    assert history[-1] == {"role": "assistant", "content": "weather answers", "agent": "weather"}


@both_ways
@each_llm
def test_openai_makes_a_whole_tool_call_round_trip_in_each_of_two_turns(router, model, stream):
    tools = [{"type": "function", "function": {"name": "weather", "strict": True}}]
    messages, answers = [], []
    with openai.OpenAI(_strict_response_validation=True) as client:

        def send():
            request = {"model": model, "messages": messages, "tools": tools}
            if not stream:
                return client.chat.completions.create(**request).choices[0]
            with client.chat.completions.stream(**request) as events:
                return events.get_final_completion().choices[0]

        for question in TOOL_TURNS:
            messages.append({"role": "user", "content": question})
            choice = send()
            (call,) = choice.message.tool_calls
            assert choice.finish_reason == "tool_calls"
            result = f"rain in {json.loads(call.function.arguments)['city']}"
            messages += [
                choice.message,
                {"role": "tool", "tool_call_id": call.id, "content": result},
            ]
            messages.append(send().message)
            answers.append(messages[-1].content)
    assert answers == TOOL_ANSWERS


def test_responses_and_their_events_match_the_openai_clients_own_types(router):
    tools = [{"type": "function", "name": "weather", "parameters": {}, "strict": False}]
    with openai.OpenAI(_strict_response_validation=True) as client:
        request = {"model": "router", "input": TWO_TURNS[0], "metadata": {"plan": "pro"}}
        assert client.responses.create(**request).output_text == "weather answers"
        with client.responses.stream(**request) as events:
            assert events.get_final_response().output_text == "weather answers"
        with client.responses.stream(model="agent/llm", input="Oslo", tools=tools) as events:
            (call,) = events.get_final_response().output
        assert (call.name, call.arguments) == ("weather", '{"city": "Oslo"}')
        with client.responses.stream(model="agent/thinker", input="Oslo", tools=tools) as events:
            output = events.get_final_response().output
        assert [item.type for item in output] == ["reasoning", "function_call"]
        with pytest.raises(openai.APIError, match="no selected agent answered"):
            list(client.responses.create(model="agent/billing", input="fail", stream=True))


@pytest.fixture(scope="module")
def run_agent():
    """Returns a function that holds a chat through the Agents SDK, and returns the answers."""

    async def chat(agent, turns, stream):
        items, answers = [], []
        for turn in turns:
            items.append({"role": "user", "content": turn})
            if stream:
                result = sdk.Runner.run_streamed(agent, items)
                async for _ in result.stream_events():
                    pass
            else:
                result = await sdk.Runner.run(agent, items)
            items = result.to_input_list()
            answers.append(result.final_output)
        return answers

    # The SDK keeps one connection pool, which works only on the loop that first used it.
    with asyncio.Runner() as runner:
        yield lambda agent, turns, stream: runner.run(chat(agent, turns, stream))


@both_ways
def test_the_agents_sdk_holds_a_chat_with_the_router(router, peers, run_agent, stream):
    agent = sdk.Agent(name="Assistant", instructions="Be brief.", model="router")
    assert run_agent(agent, TWO_TURNS, stream) == ["weather answers"] * 2
    assert_follow_up_reached_weather(peers)


@both_ways
@each_llm
def test_the_agents_sdk_runs_the_tools_that_an_agent_calls(router, run_agent, model, stream):
    @sdk.function_tool
    def weather(city: str) -> str:
        return f"rain in {city}"

    agent = sdk.Agent(name="Assistant", model=f"openai/{model}", tools=[weather])
    assert run_agent(agent, TOOL_TURNS, stream) == TOOL_ANSWERS


def test_the_agents_sdk_hands_off_to_an_http_agent_without_the_tool_calls(router, run_agent):
    billing = sdk.Agent(name="Billing", model="openai/agent/billing")

    def triage(handoff):
        return sdk.Agent(name="Triage", model="openai/agent/llm", handoffs=[handoff])

    filtered = sdk.handoff(billing, input_filter=remove_all_tools)
    assert run_agent(triage(filtered), ["A refund"], stream=False) == ["billing answers"]
    with pytest.raises(openai.BadRequestError, match="is a tool result"):
        run_agent(triage(billing), ["A refund"], stream=False)


@pytest.fixture(scope="module")
def vercel():
    """Returns a function that holds a chat through the Vercel AI SDK, and returns the answers."""
    return lambda **options: node.run("vercel.mjs", **options)


@both_ways
def test_the_vercel_ai_sdk_holds_a_chat_with_the_router(router, peers, vercel, stream):
    assert vercel(model="router", turns=TWO_TURNS, stream=stream) == ["weather answers"] * 2
    assert_follow_up_reached_weather(peers)


@both_ways
@each_llm
@pytest.mark.parametrize("version", [5, 6])
def test_the_vercel_ai_sdk_runs_an_agents_tools(router, vercel, version, model, stream):
    answers = vercel(version=version, model=model, turns=TOOL_TURNS, tools=True, stream=stream)
    assert answers == TOOL_ANSWERS
