"""A System One and chat server on loopback that replays recorded answers and examples."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

NONE_ID = "none_of_these"
CONFIG = """
[[models]]
kind = "local"
learn = true
target_agreement = 0.95
{local}
[[models]]
kind = "systemone"
model = "teacher"
url = "{url}"
max_options = 255
max_questions = 256
"""


@dataclass
class Teacher:
    url: str = ""
    calls: int = 0
    # For each input, the agent (None if no agent fits) and its probability.
    answers: dict[str, tuple[str | None, float]] = field(default_factory=dict)
    # For each agent, the examples that an LLM wrote.
    examples: dict[str, list[str]] = field(default_factory=dict)

    def config(self, local: str = "") -> str:
        """Returns the models of a router that learns from this server."""
        return CONFIG.format(url=self.url, local=local)

    def llm_config(self) -> str:
        return f'[llm]\nmodel = "teacher"\nurl = "{self.url}chat"\n'

    def chat_reply(self, request: Any) -> Any:
        """Acts as a model without logprobs. Only decisions count as calls."""
        subject, _ = json.JSONDecoder().raw_decode(request["messages"][-1]["content"])
        written: dict[str, Any]
        if "agent" in subject:
            written = {"examples": self.examples[subject["agent"]]}
        else:
            self.calls += 1
            agent, probability = self.answers[subject["request"]]
            written = {agent or NONE_ID: probability}
        return {"choices": [{"message": {"content": json.dumps(written)}}]}

    def reply(self, request: Any) -> Any:
        self.calls += 1
        agent, probability = self.answers[request["state"]["request"]]
        answers: dict[str, Any] = {}
        for id, question in request["questions"].items():
            if question["type"] == "choice":
                options, choice = question["criteria"], agent or NONE_ID
                rest = min(probability, 1 - probability) / len(options)
                given = {name: probability if name == choice else rest for name in options}
                answers[id] = {"type": "choice", "choice": choice, "probabilities": given}
            else:
                answers[id] = {"type": "noul", "noul": 0.95 if id == agent else 0.01}
        return {"answers": answers}


@contextmanager
def serving() -> Iterator[Teacher]:
    teacher = Teacher()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            # Every other path is an agent.
            reply = {"/": teacher.reply, "/chat": teacher.chat_reply}.get(self.path)
            body = json.dumps(reply(request) if reply else "done").encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        teacher.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield teacher
        finally:
            server.shutdown()
