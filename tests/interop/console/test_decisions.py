"""Tests of the Decisions view."""

import json

from playwright.sync_api import expect

from console.steps import MARKUP, field, injected, press, rows


def exported(page):
    with page.expect_download() as download:
        press(page, "Export as cases")
    return [json.loads(line) for line in download.value.path().read_text().splitlines()]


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
    field(page, "Agent").fill("support")
    expect(inputs).to_have_text(["support=0.55"])
    field(page, "Kind").select_option(label="Low probability")
    field(page, "Below").fill("60")
    expect(page.get_by_role("alert")).to_contain_text("from 0 to 1")
    field(page, "Below").fill("0.7")
    expect(inputs).to_have_text(["support=0.55"])


def test_a_correction_adds_an_example_and_relabels_the_exported_case(page, router):
    wrong = "billing=0.6 support=0.4"
    router.route(wrong)
    router.route({"subject": "billing=0.9 sales=0.8"}, activation_threshold=0.5)
    router.route("off topic", activation_threshold=0.5, fallback_agent="sales")
    router.route("billing=0.9 " + "long " * 500, activation_threshold=0.5)
    router.route("no model judged this", agent="sales")
    router.route(wrong)
    page.goto(f"{router.url}/#decisions")
    press(rows(page, "Decisions").last, "Should have gone to…")
    page.get_by_role("radio", name="support").check()
    press(page, "Save")
    expect(rows(page, "Decisions").last).to_contain_text("should be support")
    assert router.http.get("/agents/support").json()["examples"] == [wrong]
    page.reload()
    assert exported(page) == [
        {"input": wrong, "expected": ["support"]},
        {"input": "off topic", "expected": []},
        {"input": {"subject": "billing=0.9 sales=0.8"}, "expected": ["billing", "sales"]},
    ]


def test_a_correction_to_a_config_file_agent_only_labels(page, serve, agent):
    router = serve(agents=[{"name": name, "url": agent.url} for name in "ab"])
    router.route("a=0.9 b=0.1")
    page.goto(f"{router.url}/#decisions")
    press(page, "Should have gone to…")
    page.get_by_role("radio", name="b config file").check()
    press(page, "Save")
    expect(page.get_by_text("must be added in the config file")).to_be_visible()
    assert exported(page) == [{"input": "a=0.9 b=0.1", "expected": ["b"]}]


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
