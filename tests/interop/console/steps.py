"""What a user does in the console, and the parts of it that they look at."""

from playwright.sync_api import Locator, Page

# Shown as markup, it would add an element, and try to run.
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


def verdict(page: Page) -> Locator:
    return page.get_by_role("region", name="Decision").get_by_role("status")


def injected(page: Page) -> Locator:
    """The elements that `MARKUP` would have made."""
    return page.locator("body :is(img[onerror], script, b)")
