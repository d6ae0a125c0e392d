"""Empty stores of both kinds, which can be filled by SQL much faster than through a router."""

import io
import os
import sqlite3
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from pathlib import Path

import rig
from harness import postgres

SQLITE, POSTGRES = KINDS = ("SQLite", "PostgreSQL")


class Store(ABC):
    url: str

    @abstractmethod
    def sql(self, statement: str) -> list[str]:
        """Runs a statement that returns one column, or none."""

    @abstractmethod
    def columns(self, table: str) -> list[str]:
        """Returns the columns that an INSERT can set."""

    @abstractmethod
    def finish_bulk_write(self, table: str) -> None:
        """Does now what the database would otherwise do during a measurement."""

    @abstractmethod
    def cpu_seconds(self) -> float:
        """Returns the CPU time that the database has used outside the router's process."""

    def count(self, table: str) -> int:
        return int(self.sql(f"SELECT COUNT(*) FROM {table}")[0])

    def copy_rows(
        self, table: str, times: int, changes: dict[str, str], where: str = "TRUE"
    ) -> None:
        """Copies rows that a router wrote, with the SQL expressions in `changes` for some columns.

        In those, `n` is the number of the copy, from 1. The other columns are taken from the
        schema, so a migration needs no change here.
        """
        columns = self.columns(table)
        values = ", ".join(changes.get(column, column) for column in columns)
        self.sql(f"""
            WITH RECURSIVE numbers (n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {times}
            )
            INSERT INTO {table} ({", ".join(columns)})
            SELECT {values} FROM {table}, numbers WHERE {where}""")
        self.finish_bulk_write(table)


def copied_id(column: str) -> str:
    """Returns the SQL for a UUID that differs in each copy of a row."""
    return f"substr({column}, 1, 24) || CAST(100000000000 + n AS TEXT)"


class Sqlite(Store):
    def __init__(self, path: Path) -> None:
        self.path, self.url = path, f"sqlite://{path}"

    def sql(self, statement: str) -> list[str]:
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            connection.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -500000")
            return [str(row[0]) for row in connection.execute(statement)]

    def columns(self, table: str) -> list[str]:
        return self.sql(f"SELECT name FROM pragma_table_info('{table}')")

    def finish_bulk_write(self, table: str) -> None:
        self.sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def cpu_seconds(self) -> float:
        return 0


class Postgres(Store):
    def __init__(self, database: postgres.Database, pid: int) -> None:
        self.database, self.url, self.pid = database, database.url(), pid

    def sql(self, statement: str) -> list[str]:
        return self.database.sql(statement).splitlines()

    def columns(self, table: str) -> list[str]:
        return self.sql(f"""
            SELECT column_name FROM information_schema.columns
            WHERE table_name = '{table}' AND is_generated = 'NEVER'""")

    def finish_bulk_write(self, table: str) -> None:
        self.sql(f"VACUUM ANALYZE {table}; CHECKPOINT")

    def cpu_seconds(self) -> float:
        """Adds up the whole server, including ended processes such as parallel workers."""
        folder, seconds = Path(f"/proc/{self.pid}"), 0.0
        for pid in [self.pid, *(folder / f"task/{self.pid}/children").read_text().split()]:
            with suppress(OSError):
                seconds += rig.cpu_seconds(int(pid))
        fields = (folder / "stat").read_text().rsplit(")", 1)[1].split()
        return seconds + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


class Stores:
    def __init__(self, server: postgres.Database) -> None:
        self.server = server
        pid_file = Path(server.sql("SHOW data_directory"), "postmaster.pid")
        self.pid = int(pid_file.read_text().split()[0])

    @contextmanager
    def empty(self, kind: str) -> Iterator[Store]:
        if kind == SQLITE:
            with tempfile.TemporaryDirectory() as folder:
                yield Sqlite(Path(folder, "router.db"))
        else:
            database = self.server.sibling()
            yield Postgres(database, self.pid)
            self.server.sql(f"DROP DATABASE {database.name} WITH (FORCE)")


@contextmanager
def serving() -> Iterator[Stores]:
    with ExitStack() as stack:
        yield Stores(stack.enter_context(postgres.serving()))
        # The harness prints the server's log, which is of interest only after a failure.
        with redirect_stdout(io.StringIO()):
            stack.close()
