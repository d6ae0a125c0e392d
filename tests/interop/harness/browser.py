"""Drives Debian's Chromium with Playwright, and fails a test if its page reports an error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

from harness import installs

# Chromium would otherwise call its vendor's servers.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# This is far longer than anything takes, even on a busy machine. It only ends a wait that hangs.
PATIENCE_MS = 30_000
# Chromium logs every 4xx reply as an error, however well the page handles it.
REFUSAL = re.compile(r"Failed to load resource: the server responded with a status of 4\d\d")


@contextmanager
def chromium() -> Iterator[Browser]:
    program = installs.debian("chromium", "chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def watched_page(browser: Browser) -> Iterator[Page]:
    """Yields a page that fails the test on a script error, a CSP violation or a missing file."""
    errors: list[str] = []

    def logged(message: ConsoleMessage) -> None:
        refused = REFUSAL.match(message.text) and "/console/" not in message.location["url"]
        if message.type in ("error", "warning") and not refused:
            errors.append(f"{message.text} at {message.location['url']}")

    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(permissions=permissions) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert errors == []
