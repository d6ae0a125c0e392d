"""Compares the manual's lists of names with the code's, and checks its links."""

import re
import subprocess

import pytest
import yaml

from harness.installs import ROOT
from harness.manual import DOCS
from harness.router import binary

SCHEMAS = yaml.safe_load((ROOT / "openapi.yaml").read_text())["components"]["schemas"]


def section(page, heading):
    text = (DOCS / page).read_text()
    return re.search(rf"^#+ {heading}\n(.*?)(?=^#+ |\Z)", text, re.DOTALL | re.MULTILINE)[1]


def column(text, index):
    """The names in one column of a table, apart from those in brackets."""
    cells = [line.split("|")[index + 1] for line in text.splitlines() if line.startswith("|")][2:]
    return {name for it in cells for name in re.findall(r"`(\w+)`", re.sub(r" \(.*?\)", "", it))}


def printed(*arguments):
    done = subprocess.run([binary(), *arguments], capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


def test_the_request_fields_and_settings_are_those_of_the_api():
    tables = [section("reference/api.md", it) for it in ["Request fields", "Settings"]]
    assert column(tables[0], 0) | column(tables[1], 0) == set(SCHEMAS["RouteRequest"]["properties"])


def test_the_agent_fields_are_those_of_the_api():
    fields = column(section("reference/agents.md", "Fields"), 0)
    assert fields == set(SCHEMAS["AgentFields"]["properties"])


def test_the_error_codes_are_those_of_the_api():
    assert column(section("reference/api.md", "Errors"), 1) == set(SCHEMAS["ProblemCode"]["enum"])


@pytest.mark.parametrize(
    ("field", "schema"),
    [
        ("status", "Status"),
        ("decision.reason", "Reason"),
        ("decision.fallback_cause", "FallbackCause"),
        ("results[].status", "ResultStatus"),
        ("results[].error.code", "CallErrorCode"),
    ],
)
def test_the_statuses_are_those_of_the_api(field, schema):
    row = section("reference/api.md", "Statuses").split(f"| `{field}` |")[1].splitlines()[0]
    assert set(re.findall(r"`(\w+)`", row)) == set(SCHEMAS[schema]["enum"])


def test_the_commands_are_those_of_the_program():
    commands = set(re.findall(r"^  ([a-z]+)  ", printed("--help"), re.MULTILINE)) - {"help"}
    # The list of commands leaves out `fit`, which few users need.
    assert "Usage: decision-router fit" in printed("fit", "--help")
    assert column(section("reference/cli.md", "Command line and console"), 0) == commands | {"fit"}


def test_the_variables_are_those_of_the_server():
    variables = set(re.findall(r"\[env:\s+(\w+)", printed("serve", "--help")))
    assert column(section("reference/configuration.md", "Variables and flags"), 0) == variables


def test_the_providers_are_those_that_the_program_knows():
    listed = re.search(r"providers are (.*?)\.", section("reference/models.md", "Your LLM"), re.S)
    known = re.search(r"openai, .*ollama", printed("check", "--llm", "unknown/model"))
    assert re.findall(r"`(\w+)`", listed[1]) == re.split(r", | or | and ", known[0])


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_link_within_the_repository_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
