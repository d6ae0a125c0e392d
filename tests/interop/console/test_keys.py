"""Tests how the console asks for a key, and what it shows for each kind of key."""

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
    verdict,
)


def test_the_key_is_asked_for_and_kept_for_the_tab_alone(page, keyed):
    page.goto(f"{keyed.url}/#agents")
    for wrong, why in {"wrong": "not one of this server's", "“pasted”": "only ASCII"}.items():
        enter_key(page, wrong)
        expect(page.get_by_role("alert")).to_contain_text(why)
    enter_key(page, ADMIN_KEY)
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
    enter_key(page, ROUTE_KEY)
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
    enter_key(page, ADMIN_KEY)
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
    router = serve(keys=keys)
    for name, tags in {"cart": ["shop"], "shared": ["shop", "hr"], "payroll": ["hr"]}.items():
        router.register(name, agent.url, tags=tags)
    give_feedback(router, "my salary", ["payroll"])
    page.goto(router.url)
    enter_key(page, team_key)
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
    field(page, "URL").fill(agent.url)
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
