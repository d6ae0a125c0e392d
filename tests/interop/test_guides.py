"""Follows the guide to a customer-facing assistant as it is written, but on free ports."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import openai
import pytest

from harness.processes import running
from harness.router import binary

PAGE = (Path(__file__).resolve().parents[2] / "docs/guides.md").read_text()
GUIDE = PAGE[: PAGE.index("\n## Trying a new agent")]
# A command, which may continue on indented lines, and what it prints.
STEP = re.compile(r"^\$ (.*\n(?:  .*\n)*)((?:[^$].*\n)*)", re.MULTILINE)


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture
def address(monkeypatch, tmp_path):
    """Starts the guide's agents and its router, in a folder with its files."""
    monkeypatch.setenv("PATH", f"{Path(binary()).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    serve = "HTTPServer.serve_forever"
    announce = f"serve = {serve}\n{serve} = lambda it: (print('port', it.server_port), serve(it))"
    script = f"from http.server import HTTPServer\n{announce}\n" + blocks("python")
    [command] = re.findall(r"Start `(.*?)`", GUIDE)
    with running([sys.executable, "-uc", script.replace("9001", "0")]) as agents:
        port = agents.wait_for(r"port (\d+)\n")[1]
        Path("agents.json").write_text(blocks("json").replace("9001", port))
        Path("router.toml").write_text(blocks("toml").replace("9001", port))
        with running(command.split(), {"ROUTER_LISTEN": "127.0.0.1:0"}) as router:
            address = router.wait_for(r"listening on http://([\d.:]+)")[1]
            monkeypatch.setenv("ROUTER_SERVER", f"http://{address}")
            yield address


def test_every_command_prints_what_the_guide_shows(address):
    commands, shown = ("".join(part) for part in zip(*STEP.findall(blocks("console")), strict=True))
    assert "billing: declined, orders: ok" in shown
    script = commands.replace("localhost:8080", address)
    assert subprocess.check_output(["bash", "-ec", script], text=True, timeout=60) == shown


def test_a_chat_client_with_no_conversation_id_gets_the_same_agents(address):
    subprocess.run(["decision-router", "agents", "import", "agents.json"], check=True, timeout=60)
    client = openai.OpenAI(base_url=f"http://{address}/v1", api_key="none")
    turns = re.findall(r'\$ say (".*")\n.*?([\w-]+): ok\n', blocks("console"))
    assert [agent for _, agent in turns].count("human") == 3
    messages = []
    for text, agent in turns:
        messages.append({"role": "user", "content": json.loads(text)})
        answer = client.chat.completions.create(model="router", messages=messages).choices[0]
        assert answer.message.content == f"Answered by {agent}"
        messages.append(answer.message)
