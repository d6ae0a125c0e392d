"""Tests of the form that adds and edits an agent."""

import json
import socket
from base64 import b64encode

import pytest
from playwright.sync_api import expect

from console.steps import MARKUP, field, give_feedback, injected, press, rows, save, stored
from harness.waiting import PROMPTLY


def test_an_edit_keeps_secrets_and_whatever_was_not_touched(page, serve, agent):
    router = serve()
    before = router.register(
        "billing",
        agent.url,
        headers={"X-Token": "s3cret"},
        examples=["two\nlines"],
        tags=["a, b"],
        body={"id": 2**63 + 1, "q": "{{input}}", "weight": 1.0},
        output_pointer="",
        activation_threshold=1e-6,
    )
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    page.get_by_text("More settings").click()
    assert field(page, "Headers").input_value().lower() == "x-token: <redacted>"
    field(page, "Headers").fill("no colon")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("headers must be written as Name: value")
    field(page, "Headers").fill("X-Token: Token <redacted>")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("<redacted>")
    expect(field(page, "Headers")).to_be_focused()
    field(page, "Tags").fill("a, b, c")
    field(page, "Headers").fill("X-Token: <redacted>\nX-Team: a:b")
    field(page, "Examples").fill("two lines\nanother")
    save(page)
    after = stored(router, "billing")
    assert after["examples"] == ["two\nlines", "another"]
    assert after["tags"] == ["a, b", "c"]
    untouched = before.keys() - {"examples", "tags", "headers", "revision"}
    # As text, because Python finds 1 equal to 1.0.
    assert [repr(after[name]) for name in untouched] == [repr(before[name]) for name in untouched]
    router.route("hello")
    assert [agent.calls[0].headers[name] for name in ["X-Token", "X-Team"]] == ["s3cret", "a:b"]


def test_an_edit_keeps_the_client_secret(page, serve, agent, start_recorder):
    issuer = start_recorder(lambda _: {"access_token": "a-long-token"})
    router = serve()
    oauth2 = {"token_url": issuer.url, "client_id": "id", "client_secret": "s3cret"}
    router.register("billing", agent.url, oauth2=oauth2)
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    page.get_by_text("More settings").click()
    control = field(page, "OAuth 2.0 client")
    shown = json.loads(control.input_value())
    assert shown == {**oauth2, "client_secret": "<redacted>"}
    control.fill(json.dumps({**shown, "scope": "read"}))
    save(page)
    router.route("hello")
    assert issuer.calls[0].body == "grant_type=client_credentials&scope=read"
    assert issuer.calls[0].headers["Authorization"] == f"Basic {b64encode(b'id:s3cret').decode()}"


def test_the_form_has_every_field_of_an_agent(page, serve, agent):
    router = serve()
    router.register("chat", agent.url, state_pointer="/id", output_pointer="")
    page.goto(f"{router.url}/#agents")
    press(page, "Edit chat")
    page.get_by_text("More settings").click()
    expect(field(page, "State pointer")).to_have_value("/id")
    expect(field(page, "Output pointer")).to_have_value('""')
    schema = router.http.get("/openapi.json").json()["components"]["schemas"]["AgentFields"]
    shown = page.locator("[data-field]").evaluate_all("all => all.map(it => it.dataset.field)")
    # The list has the switch for `enabled`.
    assert {*shown, "enabled"} == set(schema["properties"])

    field(page, "Protocol").select_option("openai")
    field(page, "Model").fill("m")
    field(page, "System prompt").fill("Be brief.\nBe kind.")
    field(page, "Extra body").fill('{"temperature": 1.0}')
    save(page)
    assert stored(router, "chat")["system_prompt"] == "Be brief.\nBe kind."
    assert '"extra_body":{"temperature":1.0}' in router.http.get("/agents/chat").text


def test_an_invalid_field_under_more_settings_is_shown(page, router, agent):
    page.goto(f"{router.url}/#agents")
    press(page, "Add agent")
    field(page, "Name").fill("slow")
    field(page, "URL").fill(agent.url)
    page.get_by_text("More settings").click()
    field(page, "Retries").fill("1.5")
    page.get_by_text("More settings").click()
    press(page, "Add")
    expect(field(page, "Retries")).to_be_focused()
    field(page, "Retries").fill("1")
    field(page, "Timeout (ms)").fill("600000")
    save(page, "Add")
    expect(page.get_by_text("Added slow")).to_contain_text("raise routing.timeout_ms")


def test_a_conflict_keeps_both_what_was_typed_and_the_other_change(page, router):
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    router.http.patch("/agents/billing", json={"description": "theirs", "examples": ["Refund me"]})
    field(page, "Description").fill("mine")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    expect(page.get_by_role("alert")).to_contain_text("Your Description will replace “theirs”")
    assert stored(router, "billing")["description"] == "theirs"
    expect(field(page, "Examples")).to_have_value("Refund me")
    save(page)
    after = stored(router, "billing")
    assert (after["description"], after["examples"]) == ("mine", ["Refund me"])

    expect(rows(page, "Agents").first).to_contain_text("mine")
    press(page, "Edit billing")
    router.http.delete("/agents/billing").raise_for_status()
    field(page, "Description").fill("mine again")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("deleted elsewhere")
    save(page)
    assert stored(router, "billing")["description"] == "mine again"


def test_cancel_and_escape_stop_a_slow_registration(page, router):
    page.goto(f"{router.url}/#agents")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PROMPTLY)
        for dismiss in [lambda: press(page, "Cancel"), lambda: page.keyboard.press("Escape")]:
            press(page, "Add from A2A URL")
            field(page, "URL").fill(f"http://127.0.0.1:{silent.getsockname()[1]}")
            press(page, "Add")
            with silent.accept()[0] as discovery, discovery.makefile("rb") as received:
                with page.expect_event("requestfailed"):
                    dismiss()
                # This returns when the router closes the connection, and has given up on the card.
                discovery.settimeout(PROMPTLY)
                assert received.read().startswith(b"GET /.well-known/")
            expect(page.locator("dialog")).to_have_count(0)


def test_a_refused_delete_says_what_a_save_would_then_replace(page, router):
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    field(page, "Description").fill("mine")
    router.http.patch("/agents/billing", json={"description": "theirs"})
    press(page, "Delete")
    press(page, "Delete agent")
    editor = page.get_by_role("dialog", name="Edit billing")
    expect(editor.get_by_role("alert")).to_contain_text("Your Description will replace “theirs”")
    expect(page.locator("dialog")).to_have_count(1)
    assert stored(router, "billing")["description"] == "theirs"


OPENAI = {"protocol": "openai", "model": "m"}


@pytest.mark.parametrize(
    ("mine", "theirs", "loss"),
    [
        (
            {"Headers": "X-Token: mine"},
            {"headers": {"X-Token": "new"}},
            "Your Headers will replace",
        ),
        ({"Output pointer": "/mine"}, OPENAI, "Output pointer “/mine” will be dropped"),
        ({"Protocol": "a2a"}, {"output_pointer": "/new"}, "Output pointer “/new” will be dropped"),
    ],
    ids=["one secret", "their protocol hides my field", "my protocol hides their field"],
)
def test_a_conflict_names_every_value_that_would_be_lost(page, serve, agent, mine, theirs, loss):
    router = serve()
    router.register("billing", agent.url, headers={"X-Token": "old"})
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    page.get_by_text("More settings").click()
    for label, value in mine.items():
        control = field(page, label)
        (control.select_option if label == "Protocol" else control.fill)(value)
    revision = router.http.patch("/agents/billing", json=theirs).json()["revision"]
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text(loss)
    assert stored(router, "billing")["revision"] == revision


def test_deleting_an_agent_names_its_corrections_first(page, router):
    for text in [*"abcdef", MARKUP]:
        give_feedback(router, text, ["billing"])
    give_feedback(router, "for another agent", ["sales"])
    page.goto(f"{router.url}/#agents")
    press(page, "Edit billing")
    press(page, "Delete")
    confirmation = page.get_by_role("dialog", name="Delete billing?")
    for text in ["also deletes 7 corrections", MARKUP, "and 2 more"]:
        expect(confirmation).to_contain_text(text)
    expect(injected(page)).to_have_count(0)
    save(page, "Delete agent and 7 corrections")
    assert len(router.http.get("/feedback").json()["labels"]) == 1
