"""Runs the examples of the README, the tutorial and the how-to pages."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import yaml
from openai import OpenAI

from harness import installs, manual
from harness.installs import ROOT
from harness.manual import DOCS, blocks
from harness.processes import running
from harness.router import binary

README = (ROOT / "README.md").read_text()
LISTEN = {"ROUTER_LISTEN": "127.0.0.1:0"}
LISTENING = r"listening on (http://[\d.:]+)"
# The pages that tell the reader to install a package.
REQUIREMENTS = {"adk-agents.md": "requirements-adk.txt", "mcp-agents.md": "requirements.txt"}


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    """An empty folder, and the commands on the PATH."""
    folders = [Path(it).parent for it in (binary(), sys.executable, installs.debian("jq", "jq"))]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def llm(start_recorder):
    """A chat model that chooses the agent `shipping`, and writes one example for any agent."""
    content = json.dumps({"shipping": 0.9, "examples": ["Hello"]})
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
    return start_recorder(lambda _: {"choices": [choice]})


@pytest.mark.parametrize(
    "page", [DOCS / "tutorial.md", *sorted(DOCS.glob("how-to/*.md"))], ids=lambda page: page.name
)
def test_every_command_prints_what_its_page_shows(page, llm, tmp_path):
    env = {}
    stand_ins = {
        "127.0.0.1:11434": llm.host,
        "--llm openai/gpt-6-luna": f"--llm gpt-6-luna --llm-url {llm.url}",
    }
    if page.name in REQUIREMENTS:
        venv = installs.venv(Path(__file__).parent / "agents" / REQUIREMENTS[page.name])
        env["PATH"] = f"{venv}{os.pathsep}{os.environ['PATH']}"
    steps = manual.follow(page, tmp_path, env, stand_ins)
    assert any(shown for _, shown, _ in steps)
    for command, shown, printed in steps:
        assert manual.matches(shown, printed), f"$ {command}{printed}"


def test_the_readme_shows_the_demos_output_and_clients_that_work():
    [(_, _), (command, shown)] = re.findall(r"^\$ (.*)\n([^$]*)", *blocks(README, "console"), re.M)
    with running(command.split(), LISTEN) as demo:
        url = demo.wait_for(r"console at (http://[\d.:]+)/\nCtrl-C")[1]
        # Times and probabilities differ between machines.
        texts = shown + "...\n", demo.log
        assert manual.matches(*(re.sub(r"\d+|[█░]+", "#", text) for text in texts))

        [line], [servers] = blocks(README, "python"), blocks(README, "json")
        response = eval(line.replace("http://127.0.0.1:8080", url), {"OpenAI": OpenAI})
        assert "refund" in response.output_text
        address = json.loads(servers)["mcpServers"]["agents"]["url"]
        listed = httpx.post(
            address.replace("http://127.0.0.1:8080", url),
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
            headers={"Accept": "application/json, text/event-stream"},
        )
        assert [it["name"] for it in listed.json()["result"]["tools"]] == ["ask", "find_agents"]


def test_the_readmes_llm_line_routes_from_descriptions_alone(llm, agent):
    [command] = blocks(README, "sh")
    agents = [{"name": name, "url": f"{agent.url}/{name}"} for name in ["billing", "shipping"]]
    with running(["bash", "-c", command], {**LISTEN, "ROUTER_LLM_URL": llm.url}) as router:
        url = router.wait_for(LISTENING)[1]
        httpx.post(f"{url}/agents", json=agents, timeout=60).raise_for_status()
        routed = httpx.post(f"{url}/route", json={"input": "x"}, timeout=60).json()
    assert routed["output"] == {"agent": "shipping"}
    assert all("Authorization" not in call.headers for call in llm.calls)


def test_the_containers_key_registers_an_agent():
    """The image itself is built and started by tests/container/run."""
    lines = blocks((DOCS / "tutorial.md").read_text(), "sh")[-1]
    env = {re.search(r" -e (\w+)", lines)[1]: "a-key"}
    with running(["decision-router", "serve"], {**LISTEN, **env}) as router:
        curl = lines[lines.index("curl") :].replace("localhost:8080", router.wait_for(LISTENING)[1])
        stored = subprocess.check_output(["bash", "-c", curl], env=os.environ | env, timeout=60)
    assert json.loads(stored)["name"] == "shipping"


def test_the_kubernetes_files_config_works_once_its_secret_is_filled_in(database):
    documents = yaml.safe_load_all((ROOT / "config/kubernetes.yaml").read_text())
    kinds = {it["kind"]: it for it in documents}
    Path("router.toml").write_text(kinds["ConfigMap"]["data"]["router.toml"])
    command = ["decision-router", "serve", "--config", "router.toml"]
    empty = {**LISTEN, **kinds["Secret"]["stringData"], "DATABASE_URL": database.url()}
    refused = subprocess.run(command, env=os.environ | empty, capture_output=True, timeout=60)
    assert refused.returncode == 2
    assert b"keys[0].key" in refused.stderr

    keys = {name: f"secret-{name}" for name, value in empty.items() if not value}
    with running(command, empty | keys) as router:
        url = router.wait_for(LISTENING)[1]
        for key, path in zip(keys.values(), ["decisions", "v1/models", "metrics"], strict=True):
            reply = httpx.get(f"{url}/{path}", headers={"Authorization": f"Bearer {key}"})
            assert reply.status_code == 200, reply.text
