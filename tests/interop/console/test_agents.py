"""Tests of the Agents view."""

import pytest
from playwright.sync_api import expect

from console.steps import MARKUP, field, injected, press, route, rows, save, stored, verdict


def test_an_empty_router_leads_to_its_first_agent(page, serve, agent):
    router = serve()
    page.goto(router.url)
    page.get_by_role("link", name="Go to Agents").click()
    expect(page.get_by_text("Add your first agent")).to_be_visible()
    press(page, "Add agent")
    field(page, "Name").fill("billing")
    field(page, "URL").fill(agent.url)
    field(page, "Examples").fill("Refund me\n\nWhere is my invoice?\n")
    save(page, "Add")
    expect(rows(page, "Agents")).to_contain_text(["2 examples"])
    page.get_by_role("link", name="Try").click()
    press(page, "Refund me")
    expect(verdict(page)).to_have_text("Goes to billing")


def test_markup_is_refused_in_a_name_and_shown_as_text_elsewhere(page, router, agent):
    page.goto(f"{router.url}/#agents")
    press(page, "Add agent")
    field(page, "Name").fill("<b>bold</b>")
    field(page, "URL").fill(agent.url)
    for label in ["Description", "Examples"]:
        field(page, label).fill(MARKUP)
    press(page, "Add")
    expect(page.get_by_role("alert")).to_contain_text("<")
    expect(field(page, "Name")).to_be_focused()
    expect(injected(page)).to_have_count(0)
    field(page, "Name").fill("odd")
    save(page, "Add")
    expect(rows(page, "Agents").last).to_contain_text(MARKUP)
    expect(injected(page)).to_have_count(0)
    page.get_by_role("link", name="Try").click()
    expect(page.get_by_role("button", name=MARKUP)).to_be_visible()
    expect(injected(page)).to_have_count(0)


@pytest.mark.parametrize("name", ["v1.2 help desk", "..a", "請求", "__proto__"])
def test_an_agent_of_any_name_is_routed_to_disabled_and_deleted(page, serve, agent, name):
    router = serve()
    router.register(name, agent.url)
    page.goto(router.url)
    route(page, "hello", "Threshold")
    expect(rows(page, "Probabilities")).to_have_text([f"{name}0%"])
    page.get_by_role("link", name="Agents").click()
    page.get_by_role("switch", name=f"{name} enabled").dblclick(delay=100)
    expect(rows(page, "Agents")).to_contain_text(["disabled"])
    assert stored(router, name)["enabled"] is False
    press(page, f"Edit {name}")
    press(page, "Delete")
    save(page, "Delete agent")
    expect(page.get_by_text("Add your first agent")).to_be_visible()


def test_a_config_file_agent_is_read_only(page, serve, agent):
    page.goto(f"{serve(agents=[{'name': 'fixed', 'url': agent.url}]).url}/#agents")
    expect(page.get_by_role("switch")).to_be_disabled()
    press(page, "View fixed")
    expect(field(page, "URL")).not_to_be_editable()
    expect(page.get_by_role("dialog").get_by_role("button")).to_have_text(["Close"])


def test_an_a2a_agent_needs_only_its_url(page, router, start_recorder):
    def card(_):
        interface = {"url": peer.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        skill = {"id": "s", "name": "Forecast", "description": "", "examples": ["Will it rain?"]}
        return {
            "name": "Weather",
            "description": MARKUP,
            "supportedInterfaces": [interface],
            "skills": [skill],
        }

    peer = start_recorder(card)
    page.goto(f"{router.url}/#agents")
    press(page, "Add from A2A URL")
    field(page, "URL").fill(peer.url)
    save(page, "Add")
    for text in ["Weather", MARKUP, "a2a · 1 example"]:
        expect(rows(page, "Agents").last).to_contain_text(text)


def test_breaker_badges_follow_the_breaker(page, serve, start_recorder):
    router = serve(breaker={"failures": 1, "cooldown_ms": 600_000})
    url = start_recorder(lambda _: (503, "down")).url
    for name in ["up", "down"]:
        router.register(name, url)
    page.clock.install()
    page.goto(f"{router.url}/#agents")
    edit = page.get_by_role("button", name="Edit down")
    edit.focus()
    router.http.post("/route", json={"input": "hello", "agent": "down"})
    page.clock.fast_forward(5000)
    expect(rows(page, "Agents").last).to_contain_text("downbreaker open")
    expect(edit).to_be_focused()
    field(page, "State").select_option(label="Breaker open")
    expect(rows(page, "Agents")).to_have_count(1)
    # A new URL gives the agent a new breaker.
    router.http.patch("/agents/down", json={"url": f"{url}/new"}).raise_for_status()
    page.clock.fast_forward(60_000)
    expect(rows(page, "Agents")).to_have_count(0)
    # This router has only a remote model, so it cannot report overlaps. That is not an error.
    expect(page.locator(".notice")).to_have_count(0)


def test_overlapping_agents_produce_a_warning(page, serve, agent):
    router = serve(models=[{"kind": "local"}])
    router.register("refunds", agent.url, examples=["I want my money back", "Refund my order"])
    router.register("returns", agent.url, examples=["I want my money back now", "Refund an order"])
    page.goto(f"{router.url}/#agents")
    page.get_by_text("1 pair of agents may take each other's requests").click()
    # The router sends an agent's own example to that agent, so the page must not say otherwise.
    expect(page.get_by_text("from refunds also fits returns").first).to_be_visible()
    expect(page.locator(".overlaps")).not_to_contain_text("would go to")


def test_more_than_a_thousand_agents_can_be_searched_and_routed_among(page, serve, agent):
    router = serve()
    many = [{"name": f"n{i}", "url": agent.url, "examples": [f"topic-{i}."]} for i in range(999)]
    many += [{"name": name, "url": agent.url} for name in ["off-topic", "Topic"]]
    assert router.http.post("/agents", json=many).status_code == 201
    page.goto(f"{router.url}/#agents")
    expect(page.get_by_text("1,001 agents")).to_be_visible()
    expect(rows(page, "Agents")).to_have_count(50)
    press(page, "Show more")
    expect(rows(page, "Agents")).to_have_count(100)
    page.get_by_role("searchbox").fill("TOPIC-998.")
    found = rows(page, "Agents").get_by_role("heading")
    expect(found).to_have_text(["n998"])
    page.get_by_role("searchbox").fill("topic")
    expect(found).to_have_count(50)
    assert found.all_text_contents()[:3] == ["Topic", "off-topic", "n0"]
    page.get_by_role("link", name="Try").click()
    route(page, "n777=0.9 n5=0.3", "Threshold")
    expect(verdict(page)).to_have_text("Goes to n777")
    expect(rows(page, "Probabilities")).to_have_count(12)
    page.get_by_role("link", name="Decisions").click()
    press(page, "Should have gone to…")
    field(page, "Find an agent").fill("n998")
    page.get_by_role("checkbox", name="n998").check()
    press(page, "Save")
    expect(rows(page, "Decisions")).to_contain_text(["should be n777 and n998"])
