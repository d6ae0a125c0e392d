"""Follows a page of the manual as it is written, but on free ports.

A block whose first line is a comment with a file's name is that file. In a `console` block, a line
that starts with `$` is a command, which may continue on indented lines, and the rest is what it
prints. There, a line of three dots stands for any lines.
"""

import re
import socket
from collections.abc import Mapping
from pathlib import Path

from harness.installs import ROOT
from harness.processes import running

DOCS = ROOT / "docs"
FILE = re.compile(r"^```\w+\n(# ([\w/]+\.\w+)\n.*?)^```", re.DOTALL | re.MULTILINE)
STEP = re.compile(r"^\$ (.*\n(?:    .*\n)*)((?:(?!\$ ).*\n)*)", re.MULTILINE)
# The ports on which the pages start the router, and an agent.
ROUTER, AGENT = "8080", "9001"


def blocks(text: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def matches(shown: str, printed: str) -> bool:
    pattern = ".*".join(map(re.escape, re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE)))
    return re.fullmatch(pattern, printed, re.DOTALL) is not None


def _free_ports() -> dict[str, str]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return {ROUTER: str(a.getsockname()[1]), AGENT: str(b.getsockname()[1])}


def _waiting(command: str) -> str:
    """Makes a command that starts a server wait for it, as a reader would."""
    server = command.removesuffix(" &\n")
    if server == command:
        return command
    port = ROUTER if command.startswith("decision-router") and AGENT not in command else AGENT
    status = f"curl -s -o /dev/null http://127.0.0.1:{port}/readyz -w '%{{http_code}}'"
    return (
        f"until [[ $({status}) == 000 ]]; do sleep 0.05; done\n"
        f"{server} >>servers.log 2>&1 &\n"
        f"while [[ $({status}) =~ 000|503 ]]; do kill -0 $!; sleep 0.05; done\n"
    )


def follow(
    page: Path, folder: Path, env: Mapping[str, str], stand_ins: Mapping[str, str]
) -> list[tuple[str, str, str]]:
    """Returns each command, with what the page shows and what it printed.

    The tutorial's files are there too. `stand_ins` replaces the texts that name other servers.
    """
    ports = _free_ports()
    changes = {**ports, **stand_ins}

    def moved(text: str) -> str:
        return re.sub("|".join(map(re.escape, changes)), lambda it: changes[it[0]], text)

    text = page.read_text()
    for content, name in FILE.findall((DOCS / "tutorial.md").read_text() + text):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(moved(content))
    steps = STEP.findall("".join(blocks(text, "console")))
    script = "".join(f"{_waiting(command)}echo '<step>'\n" for command, _ in steps)
    address = f"127.0.0.1:{ports[ROUTER]}"
    env = {"ROUTER_LISTEN": address, "ROUTER_SERVER": f"http://{address}", **env}
    ending = "trap 'echo \"<end>\"; cat servers.log; kill $(jobs -p)' EXIT\n"
    with running(["bash", "-ec", ending + moved(script)], env, folder) as shell:
        outputs = shell.wait_for(r"(?s)(.*)<end>\n", 170)[1].split("<step>\n")
    *printed, failure = outputs
    assert len(printed) == len(steps), failure
    return [(*step, it) for step, it in zip(steps, printed, strict=True)]
