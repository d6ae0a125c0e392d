"""Runs a server for as long as a test needs it."""

import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# Enough for a first start, which may download a model, on a busy machine.
START_SECONDS = 120
STOP_SECONDS = 10


class Process:
    """A running program, and what it has written so far."""

    def __init__(self, popen: subprocess.Popen[str]) -> None:
        self.popen = popen
        self._lines: list[str] = []
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()

    @property
    def log(self) -> str:
        """The program's combined standard output and standard error."""
        return "".join(self._lines)

    def wait_for(self, pattern: str, seconds: float = START_SECONDS) -> re.Match[str]:
        """Waits until the log matches `pattern`, and returns the first match."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended or re.search(pattern, self.log), seconds)
        found = re.search(pattern, self.log)
        if found is None:
            raise RuntimeError(f"{self.popen.args} never wrote {pattern!r}:\n{self.log[-4000:]}")
        return found

    def _read(self) -> None:
        with self.popen.stdout as output:
            for line in output:
                with self._changed:
                    self._lines.append(line)
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()


@contextmanager
def running(
    command: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> Iterator[Process]:
    """Starts a program with extra variables from `env`, and stops it and its children on exit."""
    popen = subprocess.Popen(
        command,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    process = Process(popen)
    try:
        yield process
    finally:
        popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            popen.wait(STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(popen.pid, signal.SIGKILL)
        popen.wait()
        # pytest shows this if the test failed.
        print(f"--- {command[0]}\n{process.log[-4000:]}")
