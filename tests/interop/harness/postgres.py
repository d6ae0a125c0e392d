"""Runs a private PostgreSQL server on loopback, and deletes its files when it stops."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import installs
from harness.processes import running

USER = "router"
PASSWORD = "private-password"
# PostgreSQL refuses to run as root, so under root it is run as the user `nobody`.
NOBODY = 65534


@dataclass
class Database:
    programs: Path
    port: int
    name: str

    def url(self, port: int | None = None) -> str:
        """Returns the database's URL, or the URL of a proxy in front of it on `port`."""
        address = f"127.0.0.1:{port or self.port}"
        return f"postgres://{USER}:{PASSWORD}@{address}/{self.name}?sslmode=disable"

    def sql(self, script: str) -> str:
        quiet = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
        return self._run("psql", *quiet, "--set=ON_ERROR_STOP=1", input=script)

    def dump(self, *options: str) -> str:
        plain = ["--inserts", "--no-owner", "--no-privileges"]
        lines = self._run("pg_dump", *plain, *options).splitlines()
        # These lines contain a random key, and older releases of psql do not support them.
        fences = ("\\restrict", "\\unrestrict")
        return "".join(f"{line}\n" for line in lines if not line.startswith(fences))

    def sibling(self) -> "Database":
        """Creates a new, empty database on the same server."""
        name = f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return Database(self.programs, self.port, name)

    def _run(self, program: str, *options: str, input: str = "") -> str:
        command = [self.programs / program, *options, self.url()]
        done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


def _programs() -> Path:
    def installed() -> Path | None:
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debians[-1] if debians else shutil.which("initdb")
        return Path(initdb).resolve().parent if initdb else None

    # The user `nobody` could not read a cached installation in root's home directory.
    if installed() is None and os.geteuid() == 0:
        installs.debian("pg_ctlcluster", "postgresql")
    return installed() or installs.conda("postgresql=17")


def self_signed_certificate(folder: Path) -> Path:
    """Writes `server.crt` for 127.0.0.1, with `server.key` beside it, and returns its path."""
    certificate = folder / "server.crt"
    installs.call(
        installs.debian("openssl", "openssl"),
        *["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=test"],
        *["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"],
        *["-out", certificate, "-keyout", certificate.with_suffix(".key")],
    )
    return certificate


@contextmanager
def serving(certificate: Path | None = None) -> Iterator[Database]:
    """Yields the server's first database. With a certificate, the server also accepts TLS."""
    programs, as_user = _programs(), []
    with tempfile.TemporaryDirectory(prefix="router-postgres-") as name:
        folder = Path(name)
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            as_user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
        password, data = folder / "password", folder / "data"
        password.write_text(PASSWORD)
        password.chmod(0o644)
        login = ["--username", USER, "--pwfile", password, "--auth=md5"]
        plain = ["--encoding=UTF8", "--locale=C", "--no-sync"]
        installs.call(*as_user, programs / "initdb", *login, *plain, data)
        # PostgreSQL cannot pick a free port itself.
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = ["-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        if certificate:
            options += ["-c", "ssl=on"]
            for file in [certificate, certificate.with_suffix(".key")]:
                copy = shutil.copy(file, data)
                os.chown(copy, data.stat().st_uid, -1)
        with running([*as_user, programs / "postgres", *options, "-F"], cwd=folder) as process:
            process.wait_for("ready to accept connections")
            try:
                yield Database(programs, port, "postgres")
            finally:
                # SIGTERM would make it wait for its clients.
                process.popen.send_signal(signal.SIGINT)
