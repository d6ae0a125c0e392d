"""Tests of how Try shows a request that is split, and answers that are merged."""

import json

from playwright.sync_api import expect

from console.steps import MARKUP, injected, route, rows


def test_try_shows_each_part_and_the_merged_answer(page, serve, agent, start_recorder):
    parts = {"requests": {"billing": f"Refund me {MARKUP}", "support": "Fix my app"}}
    llm = start_recorder(lambda _: {"choices": [{"message": {"content": json.dumps(parts)}}]})
    editor = start_recorder(lambda _: {"text": "Refunded and fixed."})
    router = serve(
        llm={"model": "double", "url": llm.url},
        routing={"activation_threshold": 0.5, "split_input": True, "merge_agent": "editor"},
    )
    for name in ["billing", "support", "sales"]:
        router.register(name, f"{agent.url}/{name}")
    router.register("editor", editor.url, output_pointer="/text")
    page.goto(router.url)
    route(page, "billing=0.9 support=0.8 sales=0.6", dry=False)

    answers = page.get_by_role("region", name="Answers").get_by_role("article")
    expect(answers.first).to_have_text("Merged by editorokRefunded and fixed.")
    expect(page.get_by_label("Output of billing")).to_contain_text(f"Its part: Refund me {MARKUP}")
    expect(page.get_by_label("Output of support")).to_contain_text("Its part: Fix my app")
    expect(page.get_by_label("Output of sales")).to_have_text("salesskipped")
    lanes = ["decision", "billing", "support", "sales", "editor"]
    expect(rows(page, "Timeline")).to_contain_text(lanes)
    expect(injected(page)).to_have_count(0)
