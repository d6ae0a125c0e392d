"""Installs npm packages, and runs the JavaScript clients in `clients/`."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import installs

CLIENTS = Path(__file__).parents[1] / "clients"


def installed(source: Path, npm: Path) -> Path:
    """Returns a copy of the files in `source`, with the `node_modules` of their lock file."""
    files = sorted(file for file in source.iterdir() if file.is_file())

    def make(folder: Path) -> None:
        folder.mkdir()
        for file in files:
            shutil.copy(file, folder)
        # npm runs on the first `node` in PATH, which must be the one that it came with.
        env = {"PATH": os.pathsep.join([str(npm.parent), *os.get_exec_path()])}
        installs.call(npm, "ci", "--prefix", folder, "--no-audit", "--no-fund", env=env)

    return installs.once(source.name, "".join(file.read_text() for file in files), make)


def run(script: str, **options: Any) -> Any:
    """Passes the options to a script as JSON, and returns the JSON that it prints."""
    folder = installed(CLIENTS, installs.debian("npm", "npm"))
    command = ["node", folder / script, json.dumps(options)]
    return json.loads(subprocess.check_output(command, timeout=120))
