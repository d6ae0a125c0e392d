"""Runs the JavaScript clients in `clients/`."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness import installs

CLIENTS = Path(__file__).parents[1] / "clients"


def run(script: str, **options: Any) -> Any:
    """Passes the options to a script as JSON, and returns the JSON that it prints."""
    npm = installs.debian("npm", "npm")
    files = sorted(file for file in CLIENTS.iterdir() if file.is_file())

    def make(folder: Path) -> None:
        folder.mkdir()
        for file in files:
            shutil.copy(file, folder)
        installs.call(npm, "ci", "--prefix", folder, "--no-audit", "--no-fund")

    folder = installs.once("clients", "".join(file.read_text() for file in files), make)
    command = ["node", folder / script, json.dumps(options)]
    return json.loads(subprocess.check_output(command, timeout=120))
