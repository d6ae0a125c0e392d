"""Tests what all views share (keyboard use, phone layout, the CSP), and the API reference."""

import pytest
from playwright.sync_api import expect

from console.steps import ADMIN_KEY, field, give_feedback, press, route, rows, use_key, verdict


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def test_every_view_works_by_keyboard_alone(page, router):
    keys = page.keyboard
    page.goto(router.url)
    tab_to(page, field(page, "Request"))
    keys.type("billing=0.9 support=0.49")
    for key in ["Tab", "ArrowRight", "ArrowRight", "Shift+Tab", "Enter"]:
        keys.press(key)
    expect(verdict(page)).to_have_text("Goes to billing")
    tab_to(page, page.get_by_role("slider"))
    keys.press("ArrowLeft")
    expect(verdict(page)).to_have_text("Would go to billing and support")

    tab_to(page, page.get_by_role("link", name="Agents"))
    keys.press("Enter")
    switch = page.get_by_role("switch", name="sales enabled")
    tab_to(page, switch)
    keys.press("Space")
    expect(rows(page, "Agents").last).to_contain_text("disabled")
    expect(switch).to_be_focused()
    for key in ["Tab", "Enter", "Escape"]:
        keys.press(key)
    # A closed dialog leaves the page a frame later; until then, its labels would be found twice.
    expect(page.locator("dialog")).to_have_count(0)
    keys.press("Enter")
    tab_to(page, field(page, "Examples"))
    keys.type("A quote, please")
    tab_to(page, page.get_by_role("button", name="Save"))
    keys.press("Enter")
    expect(rows(page, "Agents").last).to_contain_text("1 example")
    expect(page.get_by_role("button", name="Edit sales")).to_be_focused()

    tab_to(page, page.get_by_role("link", name="Decisions"))
    keys.press("Enter")
    correct = page.get_by_role("button", name="Should have gone to…")
    tab_to(page, correct)
    keys.press("Enter")
    tab_to(page, page.get_by_role("checkbox", name="support"))
    keys.press("Space")
    keys.press("Enter")
    expect(rows(page, "Decisions")).to_contain_text(["should be billing and support"])
    # The router's own mode selects one agent, so the correction comes with a warning.
    expect(page.get_by_role("dialog")).to_contain_text("not in effect")
    keys.press("Escape")
    expect(correct).to_be_focused()


def test_no_view_is_wider_than_a_phone_and_dark_follows_the_system(page, router, agent):
    def assert_fits():
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    long = "w" * 64
    router.register(long, f"{agent.url}/{long}", description=long * 9, examples=[long], tags=[long])
    page.set_viewport_size({"width": 360, "height": 720})
    page.goto(router.url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 15, 20)")
    route(page, f"{long}=0.9", "Threshold", dry=False)
    expect(page.get_by_role("article")).to_contain_text("ok")
    expect(verdict(page)).to_be_in_viewport()
    assert_fits()
    give_feedback(router, long * 9, [long])
    for view, items in {"Agents": "Agents", "Decisions": "Decisions", "Learning": "Labels"}.items():
        page.get_by_role("link", name=view).click()
        expect(rows(page, items).last).to_contain_text(long)
        assert_fits()
    page.get_by_role("link", name="API").click()
    page.get_by_text("Route a request", exact=True).click()
    expect(page.get_by_role("heading", name="Responses")).to_be_visible()
    expect(page.locator("html")).to_have_class("dark-mode")
    assert_fits()


def test_the_browser_refuses_to_turn_a_string_into_markup(browser, router):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(router.url)
        with pytest.raises(Exception, match="TrustedHTML"):
            page.evaluate("document.body.innerHTML = '<b>bold</b>'")


def requested_urls(page):
    """A list that collects the URL of every request that the page makes from now on."""
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    return urls


def test_the_reference_shows_every_operation_and_schema_without_a_key(page, keyed):
    api = keyed.http.get("/openapi.json").json()
    summaries = [one["summary"] for path in api["paths"].values() for one in path.values()]
    urls = requested_urls(page)
    page.goto(f"{keyed.url}/docs#/Routing/route")
    page.get_by_role("tab", name="Schema").first.click()
    expect(page.locator("#operations-Routing-route")).to_contain_text("activation_threshold")
    shown = page.locator(".opblock-summary-description").all_text_contents()
    assert sorted(shown) == sorted(summaries)
    schemas = page.locator(".models .json-schema-2020-12__title")
    expect(schemas).to_have_text(list(api["components"]["schemas"]))

    # Swagger UI resolves an operation's references, and reports broken ones, when it is opened.
    # Each is closed again, because every open operation makes the next one slower to render.
    page.locator(".opblock-summary-control[aria-expanded=true]").click()
    for operation in page.locator(".opblock").all():
        control = operation.locator(".opblock-summary-control")
        control.dispatch_event("click")
        operation.locator(".responses-wrapper").wait_for()
        expect(page.locator(".errors-wrapper")).to_have_count(0)
        control.dispatch_event("click")
    assert [url for url in urls if not url.startswith(f"{keyed.url}/")] == []


def test_the_reference_takes_no_settings_from_the_query_string(page, keyed):
    urls = requested_urls(page)
    page.goto(f"{keyed.url}/docs?url=/other.json&configUrl=/other-config.json&docExpansion=none")
    expect(page.get_by_text("Route a request", exact=True)).to_be_visible()
    assert [url for url in urls[1:] if "other" in url] == []


def test_the_reference_works_behind_a_path_prefix_and_links_to_the_console(page, keyed):
    prefix = f"{keyed.url}/some/prefix"

    def proxy(intercepted):
        url = intercepted.request.url.replace(prefix, keyed.url)
        intercepted.fulfill(response=intercepted.fetch(url=url))

    page.route(f"{prefix}/**", proxy)
    urls = requested_urls(page)
    page.goto(f"{prefix}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill(ADMIN_KEY)
    press(page, "Apply credentials")
    press(page, "Close")
    page.get_by_text("List the agents", exact=True).click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("billing")
    assert page.context.storage_state() == {"cookies": [], "origins": []}

    page.get_by_role("navigation").get_by_role("link", name="Agents").click()
    use_key(page, ADMIN_KEY)
    expect(rows(page, "Agents")).to_have_count(1)
    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("Route a request", exact=True)).to_be_visible()
    assert [url for url in urls if not url.startswith(f"{prefix}/")] == []
