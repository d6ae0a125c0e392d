"""Runs the Python clients in `callers/`, each in the venv that holds its SDK."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness import installs
from harness.desk import KEY

FOLDER = Path(__file__).parents[1]
# The script and the requirements for each version of a2a-sdk.
A2A_SDKS = {
    "1.x": ("a2a_client.py", "requirements.txt"),
    "0.3": ("a2a_client_older.py", "requirements-older.txt"),
}


def _command(script: str, requirements: str) -> list[str | Path]:
    return [installs.venv(FOLDER / "agents" / requirements) / "python", FOLDER / "callers" / script]


def run(script: str, requirements: str, **options: Any) -> Any:
    """Passes the options to a script as JSON, and returns the JSON that it prints."""
    command = [*_command(script, requirements), json.dumps(options)]
    return json.loads(subprocess.check_output(command, timeout=120))


class A2aError(Exception):
    """An exception that the SDK raised, as its type and its text."""


@dataclass
class A2aClient:
    """Drives an a2a-sdk client in another process. `callers/commands.py` describes the tasks."""

    process: subprocess.Popen[str]
    url: str = ""
    key: str = KEY
    streaming: bool = True

    def using(self, **settings: Any) -> "A2aClient":
        return replace(self, **settings)

    def events(self, method: str, **params: Any) -> Iterator[Any]:
        """Yields each result as it arrives. Read them all before the next call."""
        settings = {"url": self.url, "key": self.key, "streaming": self.streaming}
        print(json.dumps({"method": method, **settings, **params}), file=self.process.stdin)
        while "result" in (line := json.loads(self.process.stdout.readline())):
            yield line["result"]
        if line["error"]:
            raise A2aError(line["error"])
        assert line["warnings"] == []

    def call(self, method: str, **params: Any) -> Any:
        return list(self.events(method, **params))[-1]

    def send(self, text: str, *parts: dict[str, Any], **params: Any) -> dict[str, Any]:
        return self.call("send", parts=[{"text": text}, *parts], **params)

    def start(self, text: str, **params: Any) -> dict[str, Any]:
        """Returns the task without waiting for it to end."""
        return self.using(streaming=False).send(text, polling=True, **params)


@contextmanager
def a2a_client(version: str) -> Iterator[A2aClient]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(_command(*A2A_SDKS[version]), text=True, bufsize=1, **pipes) as process:
        try:
            yield A2aClient(process)
        finally:
            process.kill()


def text_of(parts: list[dict[str, Any]]) -> str:
    """Joins the parts, which must all be text. A streamed answer has one for each chunk."""
    return "".join(part["text"] for part in parts)
