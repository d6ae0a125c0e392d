"""Tests of the Decisions view."""

import re

import pytest
from playwright.sync_api import expect

from console.steps import (
    ADMIN_KEY,
    MARKUP,
    enter_key,
    exported,
    field,
    give_feedback,
    injected,
    press,
    route,
    rows,
    run_printed_eval,
    verdict,
)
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

    correct(page, decisions.last, "b 10%")
    expect(page.get_by_text("This text now goes to b.")).to_be_visible()
    expect(decisions).to_contain_text(["should be b"] * 2)
    page.reload()
    expect(decisions).to_contain_text(["should be b"] * 3)
    assert exported(page) == [{"input": text, "expected": ["b"], "source": "feedback"}]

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


def test_the_export_holds_the_cases_of_one_router_and_eval_accepts_it(page, serve, agent, tmp_path):
    router = serve(routers={"shop": {}})
    for name in ["a", "b", "gone"]:
        router.register(name, agent.url)
    history = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": "hello", "agent": "gone"},
    ]
    corrected = router.route("a=0.9 yes", history=history)
    other_history = [{"role": "user", "content": "another conversation"}]
    router.route("a=0.9 yes", history=other_history)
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
    assert [case.pop("source") for case in cases] == ["feedback", *["model"] * 4, "feedback"]
    assert cases == [
        {"input": "a=0.9 custom and corrected", "expected": []},
        {"input": "b=0.9 narrowed", "expected": ["b"], "history": history, "agents": ["b"]},
        {"input": "off topic", "expected": [], "agents": ["a"]},
        {"input": {"subject": "a=0.9 b=0.8"}, "expected": ["a", "b"]},
        {"input": "a=0.9 yes", "expected": ["a"], "history": other_history},
        {"input": "a=0.9 yes", "expected": ["b"], "history": history},
    ]
    expect(page.get_by_text("Left out")).to_have_text(
        'Left out: 1 not decided by a model; 1 of the router "shop"; 1 whose agents no longer '
        "exist; 1 whose input was too long to be kept whole; 1 with a custom question."
    )
    press(page, "Export as cases")
    assert run_printed_eval(page, tmp_path, "Export")["cases"] == 6
    press(page, "Export as cases")
    page.get_by_role("combobox", name="Router").select_option("shop")
    assert exported(page, "Export") == [
        {"input": "a=0.9 yes", "expected": ["a"], "source": "model"}
    ]


@pytest.mark.parametrize("view", ["decisions", "learning"])
def test_the_printed_command_scores_each_teams_cases_with_the_routers_settings(
    page, serve, team_keys, agent, tmp_path, view
):
    names = ["payroll", "cart", "help desk"]
    settings = {"activation_threshold": 0.3, "agents": names[:2], "fallback_agent": names[2]}
    router = serve(keys=team_keys, routers={"web": {**settings, "max_agents": 100}})
    text = "Where is my money?"
    for name, tag in zip([*names, "unlisted"], ["hr", "shop", "other", "shop"], strict=True):
        router.register(name, agent.url, tags=[tag], examples=[text], headers={"X-Key": "s3cret"})
    for key, name in {"hr": "payroll", "shop": "cart"}.items():
        router.http.headers["Authorization"] = f"Bearer {key}"
        router.route(text, router="web")
        give_feedback(router, text, [name], router="web")
    page.goto(f"{router.url}/#{view}")
    enter_key(page, ADMIN_KEY)
    if view == "learning":
        field(page, "Router").select_option("web")
    cases = {case["key_tags"][0]: case["expected"] for case in exported(page)}
    assert cases == {"hr": ["payroll"], "shop": ["cart"]}
    report = run_printed_eval(page, tmp_path)
    assert (report["mode"], report["cases"], report["score"]) == ("threshold", 2, 1)


def route_as(router, key, text):
    headers = {"Authorization": f"Bearer {key}"}
    return router.http.post("/route", json={"input": text}, headers=headers).json()["decision"]


@pytest.fixture
def teams(serve, team_keys, agent):
    """Starts a router whose agents `a` and `b` serve both teams."""
    agents = [{"name": name, "url": agent.url, "tags": ["hr", "shop"]} for name in "ab"]
    return lambda keys=(), **config: serve(keys=[*team_keys, *keys], agents=agents, **config)


def test_an_export_follows_a_correction_that_was_given_for_all_keys(page, teams):
    router = teams()
    route_as(router, "shop", "a=0.9")
    give_feedback(router, "a=0.9", ["b"])
    page.goto(f"{router.url}/#decisions")
    enter_key(page, "shop")
    assert [(it["key_tags"], it["expected"]) for it in exported(page)] == [(["shop"], ["b"])]


def test_a_teams_decision_that_has_left_the_log_is_corrected_for_that_team_only(page, teams):
    router = teams()
    route_as(router, "shop", "a=0.9")
    page.goto(f"{router.url}/#decisions")
    enter_key(page, ADMIN_KEY)

    # The router answers 404 in the same way for a decision that has dropped out of its log.
    def forget_decision(intercepted):
        body = {**intercepted.request.post_data_json, "decision_id": "unknown"}
        intercepted.continue_(post_data=body)

    page.route("**/feedback", forget_decision, times=1)
    correct(page, rows(page, "Decisions"), "b 0%")
    expect(page.get_by_text("Saved")).to_be_visible()
    assert [route_as(router, key, "a=0.9")["selected"] for key in ["shop", "hr"]] == [["b"], ["a"]]
    expect(page.get_by_text("now goes to b for the key shop.")).to_be_visible()


def test_a_teams_correction_says_that_a_shared_key_does_not_follow_it(page, teams):
    router = teams(keys=[{"name": "bot", "key": "bot"}])
    route_as(router, "shop", "a=0.9")
    page.goto(f"{router.url}/#decisions")
    enter_key(page, "shop")
    correct(page, rows(page, "Decisions"), "b 0%")
    dialog = page.get_by_role("dialog", name="The correction is not in effect")
    expect(dialog).to_contain_text("this text goes to b only for the key shop.")
    assert route_as(router, "bot", "a=0.9")["selected"] == ["a"]


def test_by_default_a_decision_is_corrected_by_typing_its_text(page, teams):
    router = teams(server={})
    route_as(router, "shop", "a=0.9")
    page.goto(f"{router.url}/#decisions")
    enter_key(page, ADMIN_KEY)
    expect(page.get_by_text("server.record_inputs = true")).to_be_visible()
    expect(page.get_by_role("button", name="Export as cases")).to_be_disabled()
    expect(rows(page, "Decisions").get_by_role("button")).to_be_visible()
    correct(page, rows(page, "Decisions"), "b 0%")
    expect(field(page, "Request")).to_be_focused()
    expect(page.get_by_role("dialog")).to_contain_text("server.record_inputs = true")
    field(page, "Request").fill("a=0.9")
    press(page, "Save")
    expect(rows(page, "Decisions")).to_contain_text(["should be b"])
    assert [route_as(router, key, "a=0.9")["selected"] for key in ["shop", "hr"]] == [["b"], ["a"]]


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


def test_a_team_rewords_a_shared_keys_follow_up_whose_history_it_cannot_see(page, teams):
    router = teams()
    router.route("a=0.9 yes", history=[{"role": "user", "content": "for another team"}])
    page.goto(f"{router.url}/#decisions")
    enter_key(page, "shop")
    correct(page, rows(page, "Decisions"), "b 0%")
    expect(page.get_by_role("dialog")).to_contain_text("clear by itself")
    field(page, "Request").fill("Cancel my order")
    press(page, "Save")
    expect(page.get_by_role("dialog", name="The correction is not in effect")).to_be_visible()
    (label,) = router.http.get("/feedback").json()["labels"]
    assert (label["input"], label["key_tags"]) == ("Cancel my order", ["shop"])
