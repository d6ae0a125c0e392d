"""Tests of the Learning view."""

import re

from playwright.sync_api import expect

from console.steps import (
    ADMIN_KEY,
    MARKUP,
    exported,
    field,
    give_feedback,
    injected,
    press,
    rows,
    use_key,
)
from harness.waiting import PROMPTLY, within


def test_without_learning_the_labels_are_still_paged_deleted_and_exported(page, serve, agent):
    router = serve(agents=[{"name": "a", "url": agent.url}], routers={"shop": {}})
    texts = [f"text {number}" for number in range(51)]
    for text in texts:
        give_feedback(router, text, ["a"])
    give_feedback(router, MARKUP, [], router="shop", teach=False)
    page.goto(f"{router.url}/#learning")
    expect(page.get_by_text("learn = true")).to_be_visible()
    labels = rows(page, "Labels")
    expect(labels).to_have_count(50)
    cases = exported(page)
    assert len(cases) == 51
    assert {case["input"]: case["expected"] for case in cases} == {text: ["a"] for text in texts}
    press(page, "Show more")
    expect(labels).to_have_count(51)

    field(page, "Router").select_option("shop")
    expect(labels).to_contain_text([MARKUP])
    expect(labels.locator(".badge")).to_have_text(["no agent", "test case only"])
    expect(injected(page)).to_have_count(0)
    press(labels, "Delete")
    expect(page.get_by_text("No labels yet")).to_be_visible()
    assert router.http.get("/feedback?router=shop").json()["labels"] == []


def test_the_labels_of_a_removed_router_are_listed_and_deleted(page, serve, agent, tmp_path):
    config = {
        "store": {"url": f"sqlite://{tmp_path}/router.db"},
        "agents": [{"name": "a", "url": agent.url}],
    }
    earlier = serve(**config, routers={"shop": {}, "old": {}})
    for name in ["shop", "old"]:
        give_feedback(earlier, f"for {name}", ["a"], router=name)
    page.goto(f"{serve(**config, routers={'shop': {}}).url}/#learning")
    field(page, "Router").select_option(label="All routers")
    labels = rows(page, "Labels")
    expect(labels.locator(".badges")).to_have_text(["arouter removed", "a"])

    # The second click of a double click lands on the row that has moved up.
    labels.first.get_by_role("button").hover()
    page.mouse.down()
    page.mouse.up()
    expect(labels).to_have_count(1)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    with page.expect_response("**/feedback?*"):
        press(page, "Refresh")
    expect(labels).to_contain_text(["for shop"])


def test_learning_is_plotted_and_learned_labels_can_be_forgotten(page, serve, agent, model):
    router = serve(
        models=[
            {"kind": "local", "learn": True},
            {"kind": "systemone", "url": model.url, "model": "double"},
        ],
        agents=[{"name": name, "url": agent.url} for name in ["billing", "support"]],
    )
    give_feedback(router, "my invoice", ["billing"])
    for number in range(60):
        router.route(f"support=0.9 {number}")
    within(PROMPTLY, lambda: router.http.get("/learning").json()["routers"][0]["history"])
    page.set_viewport_size({"width": 360, "height": 720})
    page.goto(f"{router.url}/#learning")
    progress = page.get_by_role("region", name="Progress")
    expect(progress).to_contain_text("1 feedback")
    expect(progress).to_contain_text("Target agreement 95%")
    expect(
        progress.get_by_role("img", name=re.compile(r"Local share went from \d"))
    ).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    field(page, "Source").select_option(label="Learned")
    expect(rows(page, "Labels").last).to_contain_text("support=0.9")
    press(page, "Forget learned labels…")
    press(page, "Forget")
    expect(page.get_by_text("No labels have been learned")).to_be_visible()
    expect(progress).to_contain_text("0 learned, 1 feedback")
    field(page, "Source").select_option(label="All labels")
    expect(rows(page, "Labels")).to_contain_text(["my invoice"])


def test_each_team_has_its_own_figures(page, serve, model, team_keys):
    models = [{"kind": "local", "learn": True}, {"kind": "systemone", "url": model.url}]
    page.goto(f"{serve(keys=team_keys, models=models, routers={'a': {}}).url}/#learning")
    use_key(page, ADMIN_KEY)
    titles = page.locator(".progress h2")
    expect(titles).to_have_text(["Progress", "Progress for hr", "Progress for shop"])
    expect(field(page, "Router").locator("option")).to_have_count(3)
    press(page, "Key")
    use_key(page, "shop")
    expect(titles).to_have_text(["Progress for shop"])
    expect(page.get_by_role("button", name="Forget learned labels…")).to_be_hidden()


def test_holding_enter_on_delete_removes_one_label(page, router):
    for text in "abc":
        give_feedback(router, text, ["sales"])
    page.goto(f"{router.url}/#learning")
    labels = rows(page, "Labels")
    labels.first.get_by_role("button").focus()
    page.keyboard.down("Enter")
    expect(labels).to_have_count(2)
    expect(labels.first.get_by_role("button")).to_be_focused()
    deletes = []
    page.on("request", lambda it: it.method == "DELETE" and deletes.append(it))
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    with page.expect_response("**/feedback?*"):
        press(page, "Refresh")
    assert deletes == []
    labels.first.get_by_role("button").press("Enter")
    expect(labels).to_have_count(1)
