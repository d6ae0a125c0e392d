"""Runs Debian's PgBouncer on loopback, in front of the test's PostgreSQL."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import installs
from harness.postgres import PASSWORD, USER, Database
from harness.processes import running


@contextmanager
def pooling(database: Database, *settings: str) -> Iterator[int]:
    """Yields PgBouncer's port. Apart from addresses and `settings`, it has Debian's config."""
    program = installs.debian("pgbouncer", "pgbouncer")
    # PgBouncer cannot pick a free port itself.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="router-pgbouncer-") as name:
        folder = Path(name)
        # It refuses to run as root, and the other user must be able to read its files.
        folder.chmod(0o755)
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
        users, config = folder / "userlist.txt", folder / "pgbouncer.ini"
        users.write_text(f'"{USER}" "{PASSWORD}"\n')
        lines = [
            "[databases]",
            f"* = host=127.0.0.1 port={database.port}",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = md5",
            f"auth_file = {users}",
            *settings,
        ]
        config.write_text("\n".join(lines) + "\n")
        with running([program, *as_user, config], cwd=folder) as process:
            process.wait_for("process up")
            yield port
