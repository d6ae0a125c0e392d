"""Checks that no request generated from `openapi.yaml` gets a 500 or a reply outside the schema."""

import os
import subprocess
import sys

import tomli_w

from harness.fuzzing import STORED
from harness.installs import ROOT

KEY = "test-key-0123456789"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "ignored_auth",
]
SETTINGS = {
    "seed": 1,
    "hooks": "harness.fuzzing",
    "generation": {"max-examples": 40, "database": "none"},
    # 502 and 504 report a failed agent, which a generated record or timeout can easily cause.
    "checks": {"not_a_server_error": {"expected-statuses": ["2xx", "3xx", "4xx", "502", "504"]}},
}


def first_one_wins(call):
    def answer(question):
        if question["type"] == "noul":
            return {"type": "noul", "noul": 0.6}
        first = next(iter(question["criteria"]))
        return {"type": "choice", "choice": first, "probabilities": {first: 0.6}}

    answers = {name: answer(question) for name, question in call.body["questions"].items()}
    return {"model": "m", "answers": answers, "usage": {"input_tokens": 1, "output_tokens": 1}}


def test_generated_requests_get_only_documented_replies(
    start_router, start_recorder, agent, tmp_path
):
    model = start_recorder(first_one_wins)
    router = start_router(
        # No generated URL is ever called.
        server={"allowed_agent_hosts": [agent.host]},
        keys=[{"name": "fuzzer", "key": KEY, "role": "admin"}],
        models=[{"kind": "systemone", "url": model.url}],
        # Agents in the config file cannot be deleted, so there is always an agent to route to.
        agents=[{"name": name, "url": agent.url} for name in ["sales", "support"]],
    )
    router.register(STORED, agent.url)
    router.route("Hello", conversation_id=STORED)
    model.calls.clear()
    agent.calls.clear()
    (tmp_path / "schemathesis.toml").write_text(tomli_w.dumps(SETTINGS))
    command = [sys.executable, "-m", "schemathesis.cli", "run", ROOT / "openapi.yaml"]
    command += ["--url", router.url, "--header", f"Authorization: Bearer {KEY}"]
    command += ["--checks", ",".join(CHECKS), "--max-redirects", "0", "--no-color"]
    command += ["--suppress-health-check", "all"]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/interop"), "AGENT_URL": agent.url}
    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    # Otherwise the run never got past validation.
    assert model.calls
    assert agent.calls
