"""Installs what a test needs on first use, and keeps it outside the repository's files.

It uses only the standard library, because `run` calls it to create the first venv.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ.get("INTEROP_CACHE") or ROOT / "target" / "interop").resolve()


class InstallError(Exception):
    """Something that a test needs is missing, and could not be installed."""


def once(name: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """Returns the folder that `make` fills, rebuilt after a new `recipe` or an interrupted run."""
    folder = CACHE / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".done").exists():
            print(f"installing {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / ".done").touch()
    return folder


def call(*command: str | Path, env: dict[str, str] | None = None) -> None:
    """Runs an installer, whose output is shown only if it fails."""
    done = subprocess.run(
        command,
        env=os.environ | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode != 0:
        raise InstallError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")


def venv(requirements: Path) -> Path:
    """Returns the `bin` folder of a venv. The file must pin every package, like `pip freeze`."""

    def make(folder: Path) -> None:
        call(sys.executable, "-m", "venv", folder)
        # Compiling every module takes longer than importing the few that are used.
        call(folder / "bin/pip", "install", "--no-deps", "--no-compile", "-r", requirements)

    return once("venv", f"{sys.version}\n{requirements.read_text()}", make) / "bin"


def conda(*specs: str) -> Path:
    """Returns the `bin` folder of an environment with these conda-forge packages (`a=1.2`)."""

    def make(folder: Path) -> None:
        tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if tool is None:
            raise InstallError(f"needs micromamba, mamba or conda to install {', '.join(specs)}")
        call(tool, "create", "-y", "-p", folder, "--override-channels", "-c", "conda-forge", *specs)

    return once(specs[0].split("=")[0], " ".join(specs), make) / "bin"


def debian(program: str, *packages: str) -> Path:
    """Finds a program on PATH. If it is missing and we are root, installs these packages first."""
    # Debian puts servers in /usr/sbin, which is not on every user's PATH.
    path = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])
    if not shutil.which(program, path=path) and shutil.which("apt-get") and os.geteuid() == 0:
        call("apt-get", "update")
        quiet = {"DEBIAN_FRONTEND": "noninteractive"}
        call("apt-get", "install", "-y", "--no-install-recommends", *packages, env=quiet)
    found = shutil.which(program, path=path)
    if found is None:
        raise InstallError(f"needs {program} on PATH (Debian: {' '.join(packages)})")
    return Path(found)


if __name__ == "__main__":
    try:
        for file in sys.argv[1:]:
            print(venv(Path(file)))
    except InstallError as error:
        sys.exit(str(error))
