"""Tests of `/mcp` with the official clients, and with the official conformance suite."""

import json
import subprocess
from base64 import b64decode
from functools import partial
from pathlib import Path

import pytest

from harness import callers, installs, node
from harness import desk as desks
from harness.desk import (
    AS_IMAGE,
    AS_PDF,
    BREAK,
    CONVERT,
    CONVERTED,
    CURRENCY,
    IMAGE,
    KEY,
    PDF,
    QUESTION,
)
from harness.router import serving

CONFORMANCE = Path(__file__).parent / "conformance"
CURRENT, HANDSHAKE = "2026-07-28", "2025-11-25"

python = partial(callers.run, "mcp_client.py")
typescript = partial(node.run, "mcp.mjs")
# By default, the Python SDK 2.x tries the current revision, and the TypeScript one does not.
CLIENTS = {
    "python-2": (partial(python, "requirements.txt"), CURRENT),
    "python-2-legacy": (partial(python, "requirements.txt", mode="legacy"), HANDSHAKE),
    "python-1": (partial(python, "requirements-older.txt"), HANDSHAKE),
    "typescript-2-auto": (partial(typescript, version=2, mode="auto"), CURRENT),
    "typescript-2": (partial(typescript, version=2), HANDSHAKE),
    "typescript-1": (partial(typescript, version=1), HANDSHAKE),
}


def ask(request, **arguments):
    return {"name": "ask", "arguments": {"request": request, **arguments}}


CALLS = {
    "question": ask(CONVERT),
    "answer": ask(CURRENCY) | {"follows": "question"},
    "pdf": ask(AS_PDF),
    "image": ask(AS_IMAGE),
    "progress": ask(CONVERT) | {"progress": True},
    "failure": ask(BREAK),
    "failure after progress": ask(BREAK) | {"progress": True},
    "unknown conversation": ask(CONVERT, conversation_id="made-up"),
    "no request": {"name": "ask", "arguments": {}},
    "find": {"name": "find_agents", "arguments": {"request": "Will it rain?"}},
}


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return CLIENTS[request.param]


@pytest.fixture(scope="module")
def session(client, tmp_path_factory):
    """What a client got from `CALLS` on one connection, and the agents that answered them."""
    run, _ = client
    with desks.serving() as desk, serving(tmp_path_factory.mktemp("mcp"), desk.config()) as router:
        return run(url=f"{router.url}/mcp", key=KEY, calls=CALLS) | {"desk": desk}


def test_a_client_lists_the_tools_in_its_revision_and_logs_no_warning(client, session):
    assert session["revision"] == client[1]
    assert [tool["name"] for tool in session["tools"]] == ["ask", "find_agents"]
    assert "billing: Invoices and refunds" in session["tools"][0]["description"]
    assert session["warnings"] == []


def test_the_second_turn_reaches_the_agent_that_asked(session):
    id = session["results"]["question"]["structuredContent"]["conversation_id"]
    turns = [("question", QUESTION, "input_required"), ("answer", CONVERTED, "ok")]
    for label, text, status in turns:
        result = session["results"][label]
        summary = {"status": status, "agents": ["billing"], "conversation_id": id}
        assert not result.get("isError")
        assert result["structuredContent"] == summary | {"answer": text}
        # A model that is shown only the text needs the id too.
        answer, footer = result["content"]
        assert (answer["text"], json.loads(footer["text"])) == (text, summary)
        assert result["_meta"]["decision-router/decision"]["selected"] == ["billing"]
    session["desk"].assert_resumed()


def test_files_arrive_intact(session):
    pdf, _ = session["results"]["pdf"]["content"]
    assert pdf["resource"]["uri"].endswith("/invoice.pdf")
    assert pdf["resource"]["mimeType"] == "application/pdf"
    assert b64decode(pdf["resource"]["blob"]) == PDF
    image, _ = session["results"]["image"]["content"]
    assert (image["type"], image["mimeType"]) == ("image", "image/png")
    assert b64decode(image["data"]) == IMAGE


def test_progress_names_the_agent(session):
    result = session["results"]["progress"]
    assert result["progress"] == ["Asking billing"]
    assert result["structuredContent"]["answer"] == QUESTION


def test_a_failure_is_a_tool_error_that_names_the_cause(session):
    causes = {
        "failure": ["billing", "500"],
        "failure after progress": ["billing", "500"],
        "unknown conversation": ["conversation"],
        "no request": ["request", "required"],
    }
    for label, words in causes.items():
        result = session["results"][label]
        assert result["isError"], label
        (block,) = result["content"]
        assert all(word in block["text"] for word in words), block


def test_find_agents_calls_no_agent(session):
    (selected,) = session["results"]["find"]["structuredContent"]["selected"]
    assert (selected["name"], selected["description"]) == ("weather", "Weather forecasts")
    assert "weather" not in [name for name, _ in session["desk"].calls]


@pytest.fixture(scope="module")
def conformance():
    """The command that starts the suite, which needs Node.js 22."""
    programs = installs.conda("nodejs=22.22.3")
    folder = node.installed(CONFORMANCE, programs / "npm")
    return [programs / "node", folder / "node_modules/.bin/conformance"]


@pytest.mark.parametrize("revision", [CURRENT, HANDSHAKE])
def test_the_conformance_suite_has_only_the_expected_failures(
    conformance, revision, start_router, desk, tmp_path
):
    # The suite has no way to send a key.
    router = start_router(agents=desk.config()["agents"])
    command = [*conformance, "server", "--url", f"{router.url}/mcp", "--requirements", revision]
    command += ["--expected-failures", CONFORMANCE / "expected-failures.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    if revision == CURRENT:
        # The suite does not score this scenario yet, so the exit status would hide its failure.
        assert "✓ http-header-validation:" in done.stdout
