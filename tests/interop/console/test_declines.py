"""Tests of how the console shows declines, and of its "Wrong agent" button."""

from playwright.sync_api import expect

from console.steps import field, press, route, rows, save, stored, verdict


def test_a_decline_is_shown_in_try_and_can_be_listed_in_decisions(page, router, start_recorder):
    declining = start_recorder(lambda _: {"no": "not my area"})
    router.register("picky", declining.url, output_pointer="/no", decline_phrase="not my")
    router.http.post("/route", json={"input": "sales=0.9"})
    page.goto(router.url)
    route(page, "picky=0.6 support=0.3 sales=0.1", dry=False)
    expect(verdict(page)).to_have_text("Goes to support")
    expect(page.get_by_role("region", name="Decision")).to_contain_text("round 2")
    expect(rows(page, "Timeline")).to_contain_text(["decision", "picky", "support"])
    expect(page.get_by_label("Output of picky")).to_have_text("pickydeclined")

    page.get_by_role("link", name="Decisions").click()
    expect(rows(page, "Decisions")).to_have_count(2)
    field(page, "Kind").select_option(label="Declined")
    expect(rows(page, "Decisions")).to_have_count(1)
    expect(rows(page, "Decisions")).to_contain_text("picky · declinedsupport")


def test_wrong_agent_routes_the_turn_again_without_those_that_it_went_to(page, router):
    page.goto(router.url)
    page.get_by_role("switch", name="Conversation").check()
    route(page, "billing=0.6 support=0.3 sales=0.1", dry=False)
    for name in ["billing", "support", "sales"]:
        expect(verdict(page)).to_have_text(f"Goes to {name}")
        expect(rows(page, "Conversation")).to_contain_text(["You", name])
        expect(rows(page, "Conversation")).to_have_count(2)
        press(page, "Wrong agent")
    expect(page.get_by_text("No agent is left")).to_be_visible()


def test_the_editor_sets_hold_and_the_decline_phrase(page, router):
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    page.get_by_text("More settings").click()
    field(page, "Decline phrase").fill("NOT_MINE")
    field(page, "Holds conversations").select_option(label="Yes")
    save(page)
    agent = stored(router, "billing")
    assert (agent["hold"], agent["decline_phrase"]) == (True, "NOT_MINE")
