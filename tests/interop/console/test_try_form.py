"""Tests what the form of the Try view sends, and when."""

import json
import subprocess

from playwright.sync_api import expect

from console.steps import MARKUP, copied_command, field, injected, press, route, rows, verdict
from harness import installs


def routed_bodies(page):
    """A list that collects the body of every `POST /route` that the page sends from now on."""
    bodies = []
    page.on("request", lambda it: it.url.endswith("/route") and bodies.append(it.post_data_json))
    return bodies


def test_a_follow_up_stays_with_its_agent_even_in_a_dry_run(page, serve, agent):
    examples = {
        "weather": ["What's the weather like in Paris?", "Will it rain tomorrow?"],
        "travel": ["Book a flight to Tokyo", "Find me a hotel in Kyoto"],
    }
    agents = [{"name": name, "url": agent.url, "examples": it} for name, it in examples.items()]
    page.goto(serve(models=[{"kind": "local"}], agents=agents).url)
    page.get_by_role("switch", name="Conversation").check()
    turns = rows(page, "Conversation").locator("strong")
    route(page, "What's the weather in Oslo?")
    expect(turns).to_have_text(["You", "weather"])
    expect(field(page, "Request")).to_have_value("")
    route(page, "and in Tokyo?")
    expect(turns).to_have_text(["You", "weather"] * 2)
    press(page, "New conversation")
    route(page, "and in Tokyo?")
    expect(turns).to_have_text(["You", "travel"])


def test_the_answer_to_an_agents_question_goes_to_its_task(page, router, start_recorder):
    def respond(call):
        if call.method == "GET":
            interface = {"url": peer.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
            return {"name": "asker", "description": "Asks", "supportedInterfaces": [interface]}
        question = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "How many?"}]}
        status = {"state": "TASK_STATE_INPUT_REQUIRED", "message": question}
        task = {"id": "task-1", "contextId": "c", "status": status}
        return {"jsonrpc": "2.0", "id": call.body["id"], "result": {"task": task}}

    peer = start_recorder(respond)
    router.register("asker", peer.url, protocol="a2a")
    page.goto(router.url)
    page.get_by_role("switch", name="Conversation").check()
    route(page, "asker=0.6", "Threshold", dry=False)
    expect(rows(page, "Conversation").last).to_have_text("askerHow many?")
    route(page, "billing=0.6 three", "Threshold", dry=False)
    expect(rows(page, "Conversation")).to_have_count(4)
    expect(page.get_by_text("continues with the agent that asked")).to_be_visible()
    expect(page.get_by_role("slider")).to_be_disabled()
    assert peer.calls[-1].body["params"]["message"]["taskId"] == "task-1"


def test_the_copied_command_sends_the_same_turn_router_and_context(page, serve, start_recorder):
    installs.debian("curl", "curl")
    agent = start_recorder(lambda _: {"text": MARKUP, "session": "s-1"})
    router = serve(routers={"shop": {"agents": ["cart"]}})
    router.register("other", agent.url)
    router.register("cart", agent.url, output_pointer="/text", state_pointer="/session")
    text = 'cart=0.9 it\'s $HOME, `true` and "a\\b"\nin two lines'
    page.goto(router.url)
    field(page, "Router").select_option("shop")
    page.get_by_role("switch", name="Conversation").check()
    page.get_by_text("Send a context").click()
    field(page, "Context").fill("[]")
    page.get_by_text("Send a context").click()
    route(page, "cart=0.9 other=0.9", "Threshold", dry=False)
    expect(field(page, "Context")).to_be_focused()
    field(page, "Context").fill(json.dumps({"user": 2**63 + 1}))
    press(page, "Route")
    expect(rows(page, "Conversation")).to_have_text(["Youcart=0.9 other=0.9", f"cart{MARKUP}"])
    expect(injected(page)).to_have_count(0)
    route(page, text, "Threshold", dry=False)
    expect(rows(page, "Conversation")).to_have_count(4)

    field(page, "Request").fill("not sent")
    page.get_by_role("slider").fill("0.99")
    command = ["sh", "-c", copied_command(page)]
    reply = subprocess.run(command, capture_output=True, check=True).stdout
    assert json.loads(reply)["output"] == {"cart": MARKUP}
    _, second, copy = (call.body for call in agent.calls)
    # The copy takes the turn's place, so the agent starts afresh.
    assert second.pop("state") == "s-1"
    assert copy == second
    assert (second["input"], second["context"]) == (text, {"user": 2**63 + 1})
    assert [turn["content"] for turn in second["history"]] == ["cart=0.9 other=0.9", MARKUP]


def test_a_request_is_sent_once_and_only_when_asked_for(page, serve, start_recorder, release):
    router = serve()
    router.register("a", start_recorder(lambda _: release.wait()).url, examples=["A sample"])
    page.goto(router.url)
    bodies = routed_bodies(page)
    page.get_by_role("switch", name="Dry run").uncheck()
    press(page, "A sample")
    expect(field(page, "Request")).to_have_value("A sample")
    field(page, "Request").fill("my draft")
    expect(page.get_by_role("button", name="A sample")).to_be_hidden()

    press(page, "Route")
    field(page, "Request").press("Enter")
    release.set()
    expect(page.get_by_role("article")).to_contain_text("ok")
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    # A fast agent answers before the second click of a double click.
    page.get_by_role("button", name="Route").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    route(page, "the last")
    expect(page.get_by_text("dry run", exact=True)).to_be_visible()
    assert [body["input"] for body in bodies] == ["my draft", "the last"]


def test_the_form_is_as_it_was_after_a_visit_to_the_reference(page, router):
    page.goto(router.url)
    route(page, "billing=0.4", "Threshold", "Sequential")
    field(page, "Activation threshold").fill("0.3")
    page.get_by_role("link", name="API").click()
    page.wait_for_url("**/docs")
    page.go_back()
    expect(field(page, "Activation threshold")).to_be_visible()
    expect(field(page, "Activation threshold")).to_have_value("0.3")
    expect(field(page, "Execution")).to_have_value("SEQUENTIAL")
    press(page, "Route")
    expect(verdict(page)).to_have_text("Goes to billing")


def test_a_collapsed_context_is_marked_for_as_long_as_it_is_sent(page, router):
    page.goto(router.url)
    summary, sign = page.get_by_text("Send a context"), page.get_by_text("sent with each request")
    for text, is_sent in {'{"user": "ada"}': True, " ": False}.items():
        summary.click()
        field(page, "Context").fill(text)
        summary.click()
        expect(field(page, "Context")).to_be_hidden()
        expect(sign).to_be_visible(visible=is_sent)
        with page.expect_request("**/route") as sent:
            route(page, "billing=0.9")
        assert ("context" in sent.value.post_data_json) == is_sent
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()
