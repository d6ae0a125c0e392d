"""Tests of generated examples in the Agents view."""

import json

from playwright.sync_api import expect

from console.steps import MARKUP, field, injected, press, rows, stored

# The view polls every five seconds.
POLL_MS = 30_000


def test_progress_failures_and_examples_are_shown_and_the_examples_can_be_kept(
    page, start_router, start_recorder, agent, release
):
    def write(call):
        if json.loads(call.body["messages"][-1]["content"])["agent"] == "support":
            return 401, {"error": MARKUP}
        release.wait()
        content = json.dumps({"examples": ["Refund me", MARKUP]})
        return {"choices": [{"message": {"content": content}}]}

    router = start_router(llm={"model": "writer", "url": start_recorder(write).url})
    router.register("billing", agent.url, examples=["My invoice"])
    router.register("support", agent.url)
    page.goto(f"{router.url}/#agents")
    expect(page.get_by_text("Writing examples: 0 of 2 agents done.")).to_be_visible()
    badges = ["writing examples", "examples failed"]
    expect(rows(page, "Agents")).to_contain_text(badges, timeout=POLL_MS)
    expect(page.get_by_text("No examples yet for 1 agent. support:")).to_contain_text(MARKUP)
    release.set()
    expect(rows(page, "Agents").first).to_contain_text("2 generated examples", timeout=POLL_MS)
    expect(page.get_by_text("Writing examples:")).to_have_count(0)

    press(page, "Edit support")
    expect(page.get_by_role("dialog")).to_contain_text("check api_key")
    press(page, "Cancel")
    press(page, "Edit billing")
    expect(page.get_by_role("region", name="Generated examples")).to_contain_text(MARKUP)
    expect(injected(page)).to_have_count(0)
    field(page, "Description").fill("Not saved yet")
    press(page, "Keep as own examples")
    kept = ["My invoice", "Refund me", MARKUP]
    expect(field(page, "Examples")).to_have_value("\n".join(kept))
    expect(field(page, "Description")).to_have_value("Not saved yet")
    billing = stored(router, "billing")
    assert (billing["examples"], billing.get("generated_examples")) == (kept, None)
