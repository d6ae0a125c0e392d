"""User actions in the console, and locators for the parts of it that tests inspect."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page, expect

from harness.router import Router, binary

ADMIN_KEY, ROUTE_KEY = "an-admin-key-for-tests", "a-route-key-for-tests"
# If this were rendered as HTML, it would add elements and try to run scripts.
MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script><b>bold</b>'


def press(scope: Page | Locator, name: str) -> None:
    scope.get_by_role("button", name=name, exact=True).click()


def field(scope: Page | Locator, label: str) -> Locator:
    return scope.get_by_label(label, exact=True)


def rows(page: Page, name: str) -> Locator:
    return page.get_by_role("list", name=name, exact=True).get_by_role("listitem")


def route(
    page: Page, text: str, mode: str = "Default", execution: str = "Default", dry: bool = True
) -> None:
    field(page, "Request").fill(text)
    page.get_by_role("radio", name=mode).check()
    field(page, "Execution").select_option(label=execution)
    page.get_by_role("switch", name="Dry run").set_checked(dry)
    press(page, "Route")


def copied_command(page: Page) -> str:
    press(page, "Copy as curl")
    expect(page.get_by_text("Copied as curl")).to_be_visible()
    return page.evaluate("navigator.clipboard.readText()")


def enter_key(page: Page, key: str) -> None:
    field(page, "API key").fill(key)
    press(page, "Continue")


def use_key(page: Page, key: str) -> None:
    """Enters a valid key, and waits for the page to start again with it."""
    with page.expect_event("load"):
        enter_key(page, key)


def save(page: Page, action: str = "Save") -> None:
    """Submits the topmost dialog, and waits for all dialogs to close."""
    press(page.get_by_role("dialog").last, action)
    expect(page.locator("dialog")).to_have_count(0)


def stored(router: Router, name: str) -> dict[str, Any]:
    return router.http.get(f"/agents/{name}").json()


def verdict(page: Page) -> Locator:
    return page.get_by_role("region", name="Decision").get_by_role("status")


def exported(page: Page, button: str = "Export as cases") -> list[dict[str, Any]]:
    """Presses a button, and returns the cases in the file that it downloads."""
    with page.expect_download() as download:
        press(page, button)
    return json.loads(download.value.path().read_text())["cases"]


def run_printed_eval(page: Page, folder: Path, button: str = "Export as cases") -> dict[str, Any]:
    """Downloads an export to `folder`, and returns the report of the command that is printed."""
    with page.expect_download() as download:
        press(page, button)
    download.value.save_as(folder / download.value.suggested_filename)
    command = page.get_by_text("decision-router eval").text_content()
    env = {"PATH": f"{Path(binary()).parent}:{os.defpath}"}
    ran = subprocess.run(
        f"{command} --json", shell=True, cwd=folder, env=env, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def give_feedback(router: Router, input: Any, expected: list[str], /, **fields: Any) -> None:
    reply = router.http.post("/feedback", json={"input": input, "expected": expected, **fields})
    assert reply.status_code == 201, reply.text


def injected(page: Page) -> Locator:
    """Locates the elements that `MARKUP` would create if it were rendered as HTML."""
    return page.locator("body :is(img[onerror], script, b)")
