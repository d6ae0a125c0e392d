"""Runs the README's examples as they are written, but on free ports."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.processes import running
from harness.router import binary

ROOT = Path(__file__).resolve().parents[2]
LISTEN = {"ROUTER_LISTEN": "127.0.0.1:0"}


def block(holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    [found] = [text for text in blocks if holding in text]
    return found


def replies(script, address, env=None):
    """What the curl lines of a script print."""
    script = script.replace("localhost:8080", address).replace("curl ", "curl -sSf -w '\\n' ")
    shell = ["bash", "-ec", script]
    output = subprocess.check_output(shell, env={**os.environ, **(env or {})}, timeout=60)
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(autouse=True)
def installed(monkeypatch, tmp_path):
    """An empty folder, and the command on the PATH."""
    monkeypatch.setenv("PATH", f"{Path(binary()).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


def test_an_agent_of_ones_own_is_routed_to_beside_the_demos():
    serve = "HTTPServer.serve_forever"
    announce = f"serve = {serve}\n{serve} = lambda it: (print('port', it.server_port), serve(it))"
    agent = f"from http.server import HTTPServer\n{announce}\n" + block("HTTPServer")
    [command] = re.findall(r"cargo run -- (\w+)", block("cargo test"))
    with (
        running([sys.executable, "-uc", agent.replace("9001", "0")]) as shipping,
        running(["decision-router", command], LISTEN) as demo,
    ):
        port = shipping.wait_for(r"port (\d+)\n")[1]
        address = demo.wait_for(r"console at http://([\d.:]+)")[1]
        _, one, several = replies(block("/route").replace("9001", port), address)
    assert one["output"] == 'Shipping got {"input":"My parcel never came"}'
    assert list(several["output"]) == ["billing", "shipping"]


def test_the_first_command_routes_from_descriptions_alone(start_recorder, agent):
    content = json.dumps({"b": 0.9, "examples": ["Hello"]})
    model = start_recorder(lambda _: {"choices": [{"message": {"content": content}}]})
    env = {**LISTEN, "ROUTER_LLM_URL": model.url}
    agents = json.dumps([{"name": name, "url": f"{agent.url}/{name}"} for name in "ab"])
    script = f"""curl localhost:8080/agents -d '{agents}'
                 curl localhost:8080/route -d '{{"input": "x"}}'"""
    with running(["bash", "-c", block("--llm")], env) as router:
        _, routed = replies(script, router.wait_for(r"listening on http://([\d.:]+)")[1])
    assert routed["output"] == {"agent": "b"}
    assert all("Authorization" not in call.headers for call in model.calls)


def test_a_remote_model_is_one_line_away(start_recorder, agent):
    model = start_recorder(lambda _: {"answers": {"agent": {"type": "choice", "choice": "b"}}})
    env = {**LISTEN, "TYPESAFE_API_KEY": "ts-key", "ROUTER_MODEL_URL": model.url}
    agents = json.dumps([{"name": name, "url": f"{agent.url}/{name}"} for name in "ab"])
    script = f"""curl localhost:8080/agents -d '{agents}'
                 curl localhost:8080/route -d '{{"input": "x"}}'"""
    with running(["bash", "-c", block("ROUTER_MODEL_KIND")], env) as router:
        _, routed = replies(script, router.wait_for(r"listening on http://([\d.:]+)")[1])
    assert routed["output"] == {"agent": "b"}
    assert model.calls[0].headers["Authorization"] == "Bearer ts-key"


def test_the_containers_key_registers_an_agent():
    """The image itself is built and started by tests/container/run."""
    lines = block("docker run")
    env = {re.search(r" -e (\w+)", lines)[1]: "a-key"}
    with running(["decision-router", "serve"], {**LISTEN, **env}) as router:
        address = router.wait_for(r"listening on http://([\d.:]+)")[1]
        [stored] = replies(lines[lines.index("curl") :], address, env)
    assert stored["name"] == "shipping"


@pytest.mark.parametrize(
    "page",
    [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))],
    ids=lambda page: page.name,
)
def test_every_link_within_the_repository_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
