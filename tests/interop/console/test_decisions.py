"""Tests of the Decisions view."""

import json
import re
import subprocess

from playwright.sync_api import expect

from console.steps import (
    MARKUP,
    exported,
    field,
    give_feedback,
    injected,
    press,
    route,
    rows,
    verdict,
)
from harness.router import binary
from harness.waiting import PROMPTLY, within

CORRECT = "Should have gone to…"


def correct(page, row, name, teach=True):
    press(row, CORRECT)
    page.get_by_role("radio", name=name).check()
    page.get_by_role("switch", name="Use this correction for routing").set_checked(teach)
    press(page, "Save")


def test_decisions_are_filtered_by_agent_fallback_no_match_and_probability(page, router):
    page.goto(f"{router.url}/#decisions")
    expect(page.get_by_text("No decisions yet")).to_be_visible()
    for text in ["billing=0.9", "support=0.55", f"sales=0.1 {MARKUP}"]:
        router.route(text, activation_threshold=0.5)
    router.route("billing=0.2", activation_threshold=0.5, fallback_agent="sales")
    press(page, "Refresh")
    inputs = rows(page, "Decisions").locator(".clamped")
    unmatched = ["billing=0.2", f"sales=0.1 {MARKUP}"]
    for kind, expected in {
        "Fallback": ["billing=0.2"],
        "No match": unmatched,
        "Low probability": [*unmatched, "support=0.55"],
        "All decisions": [*unmatched, "support=0.55", "billing=0.9"],
    }.items():
        field(page, "Kind").select_option(label=kind)
        expect(inputs).to_have_text(expected)
    expect(injected(page)).to_have_count(0)
    field(page, "Agent").fill("SUP")
    expect(inputs).to_have_text(["support=0.55"])
    field(page, "Kind").select_option(label="Low probability")
    page.get_by_role("spinbutton", name="Below").fill("55")
    expect(inputs).to_have_count(0)
    page.get_by_role("spinbutton", name="Below").fill("60")
    expect(inputs).to_have_text(["support=0.55"])


def test_older_pages_are_loaded_and_sorted_by_confidence(page, serve, agent):
    agents = [{"name": name, "url": agent.url} for name in "ab"]
    router = serve(agents=agents, decisions={"persist": True})
    router.route("a=0.6", conversation_id="chat-1")
    router.route("a=0.9")
    router.route("no model", agent="b")
    router.route("a=0.7")
    within(PROMPTLY, lambda: len(router.http.get("/decisions").json()["decisions"]) == 4)

    def with_small_pages(intercepted):
        intercepted.continue_(url=intercepted.request.url.replace("limit=1000", "limit=3"))

    page.route(re.compile(r"/decisions\?"), with_small_pages)
    page.goto(f"{router.url}/#decisions")
    inputs = rows(page, "Decisions").locator(".clamped")
    expect(inputs).to_have_text(["a=0.7", "no model", "a=0.9"])
    field(page, "Order").select_option(label="Least confident first")
    press(page, "Load older")
    expect(inputs).to_have_text(["a=0.6", "a=0.7", "a=0.9", "no model"])
    expect(rows(page, "Decisions").first).to_contain_text("conversation chat-1")
    expect(page.get_by_role("button", name="Load older")).to_be_hidden()


def test_a_correction_is_stored_and_says_whether_it_took_effect(page, serve, agent):
    agents = [
        {"name": name, "url": agent.url, "enabled": name != "off"} for name in ["a", "b", "off"]
    ]
    router = serve(agents=agents)
    text = "a=0.9 b=0.1"
    router.route(text)
    router.route("A=0.9  b=0.1")
    page.goto(f"{router.url}/#decisions")
    decisions = rows(page, "Decisions")

    correct(page, decisions.first, "off disabled")
    warning = page.get_by_role("dialog", name="The correction is not in effect")
    expect(warning.locator(".notice")).to_contain_text("off")
    press(warning, "Close")
    expect(decisions.first.get_by_role("button")).to_be_focused()

    correct(page, decisions.first, "No agent", teach=False)
    expect(decisions).to_contain_text(["test case only"] * 2)
    assert router.route(text)["decision"]["selected"] == ["a"]

    # The router answers 404 in the same way for a decision that has dropped out of its log.
    def forget_decision(intercepted):
        body = {**intercepted.request.post_data_json, "decision_id": "unknown"}
        intercepted.continue_(post_data=body)

    page.route("**/feedback", forget_decision, times=1)
    correct(page, decisions.last, "b 10%")
    expect(page.get_by_text("This text now goes to b.")).to_be_visible()
    expect(decisions).to_contain_text(["should be b"] * 2)
    page.reload()
    expect(decisions).to_contain_text(["should be b"] * 3)
    assert exported(page) == [{"input": text, "expected": ["b"]}]

    page.get_by_role("link", name="Try").click()
    route(page, text)
    expect(verdict(page)).to_have_text("Goes to b")
    expect(page.get_by_text("has a stored correction")).to_be_visible()


def test_a_correction_is_not_shown_on_the_same_text_in_another_conversation(page, router):
    for earlier in ["one", "two", "two"]:
        router.route("billing=0.9", history=[{"role": "user", "content": earlier}])
    page.goto(f"{router.url}/#decisions")
    decisions = rows(page, "Decisions")
    for row, name, marked in [(0, "sales", [1, 1, 0]), (2, "support", [0, 0, 1])]:
        correct(page, decisions.nth(row), name)
        press(page, "Close")
        expect(page.locator("dialog")).to_have_count(0)
        assert [it.get_by_text("should be").count() for it in decisions.all()] == marked
        logged = router.http.get("/decisions").json()["decisions"]
        assert ["feedback" in it for it in logged] == marked


def test_the_search_lists_an_exact_name_first_and_keeps_the_ticked_agent(page, serve, agent):
    longer = [f"pay{number}" for number in range(9)]
    router = serve(agents=[{"name": name, "url": agent.url} for name in ["other", *longer, "pay"]])
    router.route("other=0.5 " + " ".join(f"{name}=0.05" for name in longer))
    page.goto(f"{router.url}/#decisions")
    press(page, CORRECT)
    search = field(page, "Find an agent")
    search.fill("nothing")
    search.press("Enter")
    expect(search).to_be_focused()
    search.fill("pay")
    expect(page.get_by_role("radio", name="other")).to_be_checked()
    search.press("Enter")
    page.keyboard.press("Enter")
    expect(page.get_by_text("should be pay", exact=True)).to_be_visible()


def test_the_export_holds_the_cases_of_one_router_and_eval_accepts_it(
    page, serve, agent, model, tmp_path
):
    router = serve(routers={"shop": {}})
    for name in ["a", "b", "gone"]:
        router.register(name, agent.url)
    history = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "hello", "agent": "gone"},
    ]
    corrected = router.route("a=0.9 yes", history=history)
    router.route("a=0.9 yes", history=[{"role": "user", "content": "another conversation"}])
    router.http.post("/feedback", json={"decision_id": corrected["id"], "expected": ["b"]})
    router.route({"subject": "a=0.9 b=0.8"}, activation_threshold=0.5)
    router.route("off topic", activation_threshold=0.5, fallback_agent="b")
    router.route("b=0.9 narrowed", agents=["b", "gone"], history=history)
    router.route("a=0.9 " + "long " * 500)
    router.route("no model judged this", agent="b")
    router.route("gone=0.9")
    for text in ["a=0.9 custom", "a=0.9 custom and corrected"]:
        router.route(text, choice_question="Which agent is the worst?")
    give_feedback(router, "a=0.9 custom and corrected", [])
    router.route("a=0.9 yes", router="shop")
    page.goto(f"{router.url}/#decisions")
    expect(rows(page, "Decisions")).to_have_count(11)
    router.http.delete("/agents/gone").raise_for_status()

    press(page, "Export as cases")
    cases = exported(page, "Export")
    assert cases == [
        {"input": "a=0.9 custom and corrected", "expected": []},
        {"input": "b=0.9 narrowed", "expected": ["b"], "history": history, "agents": ["b"]},
        {"input": "off topic", "expected": [], "agents": ["a"]},
        {"input": {"subject": "a=0.9 b=0.8"}, "expected": ["a", "b"]},
        {"input": "a=0.9 yes", "expected": ["b"], "history": history},
    ]
    expect(page.get_by_text("Left out")).to_have_text(
        "Left out: 1 with a custom question, 1 naming a deleted agent, 1 not decided by a model, "
        "1 without the whole input, 1 repeated, 1 from another router."
    )
    press(page, "Export as cases")
    page.get_by_role("combobox", name="Router").select_option(label="shop: 1 case")
    assert exported(page, "Export") == [{"input": "a=0.9 yes", "expected": ["a"]}]
    expect(page.get_by_text("--cases cases-shop.jsonl --router shop")).to_be_visible()

    (tmp_path / "agents.json").write_text(json.dumps([{"name": name} for name in "ab"]))
    command = [binary(), "eval", "--agents", "agents.json", "--cases", "-"]
    command += ["--model-kind", "systemone", "--model-url", model.url, "--model", "double"]
    command += ["--activation-threshold", "0.5"]
    lines = "".join(f"{json.dumps(case)}\n" for case in cases)
    subprocess.run(command, input=lines, text=True, cwd=tmp_path, check=True)


def test_without_inputs_it_names_the_setting(page, serve, agent):
    router = serve(server={}, agents=[{"name": "a", "url": agent.url}])
    reply = router.route("private")
    page.goto(f"{router.url}/#decisions")
    expect(rows(page, "Decisions")).to_contain_text([reply["id"]])
    expect(page.get_by_text("server.record_inputs = true")).to_be_visible()
    expect(page.get_by_role("button", name="Export as cases")).to_be_disabled()


def test_a_failed_decision_shows_its_error_and_is_not_a_case(page, serve, agent, start_recorder):
    model = start_recorder(lambda call: (400, {}))
    router = serve(
        models=[{"kind": "systemone", "url": model.url, "model": "broken"}],
        agents=[{"name": name, "url": agent.url} for name in "ab"],
    )
    assert router.http.post("/route", json={"input": "hello"}).status_code == 502
    page.goto(f"{router.url}/#decisions")
    expect(rows(page, "Decisions").locator(".badge")).to_have_text(["undecided", "decision failed"])
    expect(page.get_by_role("button", name="Export as cases")).to_be_disabled()
