"""Tests how the console asks for a key, and what it shows for each kind of key."""

import json
import re

import pytest
from playwright.sync_api import expect

from console.steps import (
    ADMIN_KEY,
    ROUTE_KEY,
    copied_command,
    enter_key,
    field,
    give_feedback,
    press,
    route,
    rows,
    save,
    stored,
    use_key,
    verdict,
)
from harness.waiting import PROMPTLY, within


def test_the_key_is_asked_for_and_kept_for_the_tab_alone(page, keyed):
    page.goto(f"{keyed.url}/#agents")
    for wrong, why in {"wrong": "not one of this server's", "“pasted”": "only ASCII"}.items():
        enter_key(page, wrong)
        expect(page.get_by_role("alert")).to_contain_text(why)
    use_key(page, ADMIN_KEY)
    expect(rows(page, "Agents")).to_have_count(1)
    page.reload()
    expect(rows(page, "Agents")).to_have_count(1)
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    press(page, "Key")
    with page.expect_event("load"):
        press(page, "Forget key")
    press(page, "Cancel")
    expect(page.get_by_text("A key is needed")).to_be_visible()


def test_a_route_key_opens_only_try_and_stays_out_of_curl(page, keyed):
    page.goto(keyed.url)
    use_key(page, ROUTE_KEY)
    expect(page.get_by_role("dialog")).to_have_count(0)
    route(page, "hello")
    expect(verdict(page)).to_have_text("Goes to billing")
    expect(field(page, "Key in use").locator("span")).to_have_text(["app", "route key"])
    command = copied_command(page)
    assert "Bearer $ROUTER_API_KEY" in command
    assert ROUTE_KEY not in command
    for view in ["Agents", "Learning", "Decisions"]:
        page.get_by_role("link", name=view).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(view)
        expect(page.get_by_text("For admin keys only")).to_be_visible()
    press(page, "Use another key")
    use_key(page, ADMIN_KEY)
    expect(rows(page, "Decisions")).to_have_count(1)
    expect(field(page, "Key in use").locator("span")).to_have_text(["ops", "admin key"])


def test_cancel_aborts_a_slow_key_check(page, keyed):
    page.goto(f"{keyed.url}/#agents")
    expect(page.get_by_text("A key is needed")).to_be_visible()
    page.route(lambda url: "/console/" not in url, lambda unanswered: None)
    with page.expect_request(lambda request: "authorization" in request.headers):
        enter_key(page, ADMIN_KEY)
    with page.expect_event("requestfailed"):
        press(page, "Cancel")
    assert ADMIN_KEY not in page.evaluate("Object.values(sessionStorage)")


def test_an_admin_key_with_tags_manages_its_own_agents_and_labels(page, serve, agent):
    team_key = "a-team-key-for-tests"
    keys = [
        {"name": "ops", "key": ADMIN_KEY, "role": "admin"},
        {"name": "shoppers", "key": team_key, "role": "admin", "tags": ["shop"]},
    ]
    router = serve(keys=keys, server={"record_inputs": True, "allowed_agent_hosts": ["127.0.0.1"]})
    for name, tags in {"cart": ["shop"], "shared": ["shop", "hr"], "payroll": ["hr"]}.items():
        router.register(name, agent.url, tags=tags)
    give_feedback(router, "my salary", ["payroll"])
    page.goto(router.url)
    use_key(page, team_key)
    expect(field(page, "Key in use").locator("span")).to_have_text(
        ["shoppers", "admin key", "shop"]
    )
    route(page, "shared=0.9")
    expect(verdict(page)).to_have_text("Goes to shared")

    page.get_by_role("link", name="Agents").click()
    expect(rows(page, "Agents").get_by_role("button")).to_have_text(["Edit", "View"])
    expect(page.get_by_role("switch", name="shared enabled")).to_be_disabled()
    press(page, "View shared")
    expect(page.get_by_role("dialog")).to_contain_text("whose tags are all its own: shop")
    expect(field(page, "URL")).not_to_be_editable()
    save(page, "Close")
    press(page, "Add agent")
    field(page, "Name").fill("returns")
    field(page, "URL").fill(f"{agent.url}/returns")
    page.get_by_text("More settings").click()
    expect(field(page, "Tags")).to_have_value("shop")
    field(page, "Tags").fill("hr")
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("tag")
    field(page, "Tags").fill("shop")
    save(page, "Add")
    assert stored(router, "returns")["tags"] == ["shop"]
    press(page, "Add from A2A URL")
    expect(field(page, "Tags")).to_have_value("shop")
    save(page, "Cancel")

    page.get_by_role("link", name="Decisions").click()
    press(page, "Should have gone to…")
    page.get_by_role("radio", name="cart").check()
    press(page, "Save")
    expect(rows(page, "Decisions")).to_contain_text(["should be cart"])
    expect(page.locator("dialog")).to_have_count(0)
    page.get_by_role("link", name="Learning").click()
    expect(rows(page, "Labels")).to_have_count(1)
    expect(rows(page, "Labels")).to_contain_text(["shared=0.9"])
    expect(rows(page, "Labels")).to_contain_text(["for keys with the tags shop"])
    expect(page.get_by_role("button", name="Forget learned labels…")).to_be_hidden()
    press(rows(page, "Labels"), "Delete")
    expect(page.get_by_text("No labels yet")).to_be_visible()


def test_a_change_of_key_drops_the_answer_context_and_running_request(
    page, serve, team_keys, agent, start_recorder, release
):
    slow = start_recorder(
        lambda call: "a salary" if call.body["input"] == "one" else release.wait()
    )
    router = serve(keys=team_keys)
    router.register("payroll", slow.url, tags=["hr"])
    router.register("cart", agent.url, tags=["shop"])
    page.goto(router.url)
    use_key(page, "hr")
    page.get_by_role("switch", name="Conversation").check()
    page.get_by_text("Send a context").click()
    field(page, "Context").fill('{"token": "for hr"}')
    route(page, "one", dry=False)
    expect(rows(page, "Conversation").last).to_contain_text("a salary")
    route(page, "two", dry=False)
    expect(page.get_by_text("Waiting for the agents")).to_be_visible()

    press(page, "Key")
    enter_key(page, "shop")
    expect(field(page, "Key in use")).to_contain_text("shop")
    expect(page.get_by_text("Nothing routed yet")).to_be_visible()
    expect(page.get_by_text("a salary")).to_have_count(0)
    expect(field(page, "Request")).to_have_value("")
    assert "for hr" not in json.dumps(page.evaluate("Object.values(sessionStorage)"))
    within(PROMPTLY, lambda: router.http.get("/decisions").json()["decisions"][0].get("abandoned"))
    route(page, "three", dry=False)
    expect(page.get_by_role("article")).to_contain_text("ok")
    assert "for hr" not in json.dumps(agent.calls[0].body)


@pytest.mark.parametrize("view", ["Agents", "Decisions", "Learning"])
def test_no_view_shows_the_old_keys_rows_while_the_new_ones_load(
    page, serve, team_keys, agent, view
):
    router = serve(keys=team_keys)
    router.register("payroll", agent.url, tags=["hr"])
    router.route("hello")
    give_feedback(router, "my salary", ["payroll"])
    page.goto(f"{router.url}/#{view.lower()}")
    enter_key(page, ADMIN_KEY)
    expect(page.locator("main")).to_contain_text("payroll")
    page.route(re.compile(r"/(agents|decisions|feedback)\?"), lambda unanswered: None)
    press(page, "Key")
    enter_key(page, "shop")
    expect(field(page, "Key in use")).to_contain_text("shop")
    expect(page.locator("main")).not_to_contain_text("payroll")


def test_looking_at_every_view_spends_none_of_the_keys_rate_limit(page, serve, agent):
    key = {"name": "ops", "key": ADMIN_KEY, "role": "admin", "requests_per_minute": 1}
    router = serve(keys=[key], agents=[{"name": "billing", "url": agent.url}])
    page.goto(router.url)
    enter_key(page, ADMIN_KEY)
    expect(field(page, "Key in use")).to_contain_text("ops")
    for view, text in {"Agents": "1 agent", "Decisions": "No dec", "Learning": "No lab"}.items():
        page.get_by_role("link", name=view).click()
        expect(page.get_by_text(text)).to_be_visible()
    page.get_by_role("link", name="Try").click()
    route(page, "hello")
    expect(verdict(page)).to_have_text("Goes to billing")
    route(page, "hello again")
    expect(page.get_by_role("alert")).to_contain_text("requests_per_minute")


def test_a_key_or_router_that_reaches_no_agent_says_so(page, serve, team_keys, agent):
    keys = [*team_keys, {"name": "app", "key": ROUTE_KEY, "tags": ["gifts"]}]
    router = serve(keys=keys, routers={"empty": {"tags": ["nothing"]}})
    router.register("cart", agent.url, tags=["shop"])
    page.goto(router.url)
    enter_key(page, ADMIN_KEY)
    field(page, "Router").select_option("empty")
    route(page, "hello")
    outcome = page.locator(".outcome")
    expect(outcome).to_contain_text("This router reaches no agent")
    expect(outcome).to_contain_text("[routers.empty]")
    for key, tag in {"hr": "hr", ROUTE_KEY: "gifts"}.items():
        press(page, "Key")
        use_key(page, key)
        expect(outcome).to_contain_text("This key reaches no agent")
        with page.expect_response("**/v1/models"):
            route(page, "hello")
        expect(outcome).to_contain_text(f"one of its tags ({tag})")
    expect(outcome.get_by_role("link")).to_have_count(0)
    router.http.patch("/agents/cart", json={"enabled": False}).raise_for_status()
    press(page, "Key")
    use_key(page, ADMIN_KEY)
    expect(outcome).to_contain_text("No agent is enabled")
