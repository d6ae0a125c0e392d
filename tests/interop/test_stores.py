"""Tests that older store formats open intact and newer ones stay untouched, on both databases."""

import os
import re
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pytest

from harness import installs, stored
from harness.postgres import PASSWORD
from harness.router import binary

FORMATS = sorted(file.stem for file in stored.FOLDER.glob("*.sqlite"))
KINDS = ("sqlite", "sql")


@dataclass
class Store:
    url: str
    sql: Callable[[str], object]
    contents: Callable[[], object]


@pytest.fixture(params=[f"{name}.{kind}" for name in FORMATS for kind in KINDS])
def store(request, tmp_path):
    """A copy of a store that a release made."""
    original = stored.FOLDER / request.param
    if original.suffix == ".sql":
        database = request.getfixturevalue("database")
        database.sql(original.read_text(encoding="utf-8"))
        return Store(database.url(), database.sql, database.dump)
    file = tmp_path / "store.db"
    shutil.copy(original, file)

    def sql(statement):
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return Store(f"sqlite://{file}", sql, file.read_bytes)


def refusal(url):
    command = [binary(), "serve", "--listen", "127.0.0.1:0", "--store", url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert PASSWORD not in done.stderr
    return done.stderr


# The timeout is long because the first run compiles the Rust tests.
@pytest.mark.timeout(1800)
def test_the_stores_own_tests_pass_on_postgresql(database):
    cargo = os.environ.get("CARGO", "cargo")
    command = [cargo, "test", "--locked", "--lib", "store::", "--", "--nocapture"]
    env = os.environ | {"TEST_POSTGRES_URL": database.url()}
    done = subprocess.run(command, cwd=installs.ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "on PostgreSQL" in done.stdout


def test_a_store_of_each_released_format_opens_intact(store, start_router, start_recorder):
    vectors = "SELECT * FROM router_vectors ORDER BY encoder, text_hash"
    encoded = store.sql(vectors)
    proxy = start_recorder(stored.respond)
    has_examples = store.sql("SELECT version FROM router_formats WHERE version = 3")
    config = stored.config_with_llm if has_examples else stored.config
    router = start_router(**config(store.url, proxy))

    agents = router.http.get("/agents").json()["agents"]
    for revision, (given, found) in enumerate(zip(stored.AGENTS, agents, strict=True), 1):
        hidden = dict.fromkeys(given.get("headers", {}), "<redacted>")
        assert found == found | given | {"headers": hidden, "revision": revision}
        if has_examples:
            assert found["generated_examples"] == stored.generated(found["name"])
    assert agents[-1]["examples"] == ["Convert my balance"]

    reply = router.route("Is it going to snow?", context={"user": "u1"})
    assert (reply["decision"]["reason"], reply["output"]) == ("model", "rain")
    (call,) = proxy.calls
    assert (call.method, call.path) == ("PUT", f"{stored.HOST}/weather?user=u1")
    assert call.headers["x-api-key"] == "weather-secret"
    assert call.body == {"q": "Is it going to snow?", "nothing": None, "big": 2**70}

    conversation = router.http.get("/conversations/chat-1").json()
    assert [turn["content"] for turn in conversation["history"]] == [
        "Convert 12 dollars",
        "Which currency?",
    ]
    assert conversation["awaiting"] == ["billing"]
    assert router.route("EUR", conversation_id="chat-1")["output"] == "Done"
    # The call uses the version and address from the stored card, which is not fetched again.
    # The task ends without artifacts, so the router also looks for them in the stored task.
    _, call, lookup = proxy.calls
    assert (call.path, call.body["method"]) == (stored.CARD["url"], "message/send")
    assert (lookup.path, lookup.body["method"]) == (stored.CARD["url"], "tasks/get")
    message = call.body["params"]["message"]
    assert (message["taskId"], message["contextId"]) == ("t1", "c1")

    assert router.route("contracts", agent="search")["output"] == "found"
    assert encoded
    assert store.sql(vectors) == encoded
    feedback = {"decision_id": reply["id"], "expected": ["travel"]}
    assert router.http.post("/feedback", json=feedback).json()["in_effect"]
    assert router.register("new", stored.HOST)["revision"] == len(agents) + 1


@pytest.mark.parametrize(
    ("store", "config"),
    [(f"format-2.{kind}", stored.config) for kind in KINDS]
    + [
        (f"format-{number}.{kind}", stored.config_with_llm)
        for number in (3, 4, 5, 6, 7)
        for kind in KINDS
    ],
    indirect=["store"],
)
def test_stored_decisions_labels_and_measurements_open_intact(store, config, start_router, agent):
    vectors = "SELECT * FROM router_label_vectors ORDER BY label_id"
    encoded = store.sql(vectors)
    router = start_router(**config(store.url, agent))
    learned, direct = router.http.get("/decisions").json()["decisions"]
    assert (learned["input"], learned["key"]) == (stored.LEARNED["input"], "ops")
    assert (direct["reason"], direct["conversation_id"]) == ("direct", "chat-1")
    labels = router.http.get("/feedback").json()["labels"]
    for given in [stored.LEARNED, *stored.FEEDBACK]:
        assert any(label == label | given for label in labels), given
    (status,) = router.http.get("/learning").json()["routers"]
    assert (status["labels"], status["sample_size"]) == ({"feedback": 2, "model": 1}, 1)
    decision = router.route(stored.FEEDBACK[0]["input"], dry_run=True)["decision"]
    assert (decision["reason"], decision["selected"]) == ("feedback", ["travel"])
    assert encoded
    assert store.sql(vectors) == encoded


@pytest.mark.parametrize(
    "store", [f"format-{number}.{kind}" for number in (6, 7) for kind in KINDS], indirect=True
)
def test_stored_tasks_open_intact(store, start_router, start_recorder):
    # No setting makes a task last longer than a day, so the copy's tasks get another hour.
    store.sql(f"UPDATE router_runs SET expires_at = {int(time.time() + 3600) * 1000}")
    proxy = start_recorder(stored.respond)
    router = start_router(**stored.config_with_llm(store.url, proxy))

    def task_in(context):
        (listed,) = stored.a2a(router, "ListTasks", contextId=context)["tasks"]
        return stored.a2a(router, "GetTask", id=listed["id"])

    waiting, completed = map(task_in, stored.TASKS)
    assert waiting["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
    assert waiting["status"]["message"]["parts"] == [{"text": "Which currency?"}]
    resumed = stored.send(router, "EUR", taskId=waiting["id"])
    assert resumed["id"] == waiting["id"]
    for task in [completed, resumed]:
        assert task["status"]["state"] == "TASK_STATE_COMPLETED"
        assert [artifact["parts"] for artifact in task["artifacts"]] == [[{"text": "Done"}]]
        assert task["metadata"]["agents"] == ["billing"]
    # The answer goes to the agent's own task.
    assert proxy.calls[0].body["params"]["message"]["taskId"] == "t1"


def test_the_servers_statement_timeout_does_not_apply_to_a_migration(database, start_router):
    database.sql(f"""
        ALTER DATABASE {database.name} SET statement_timeout = '30s';
        CREATE TABLE seen (timeout TEXT);
        CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO seen VALUES (current_setting('statement_timeout')); END $$;
        CREATE EVENT TRIGGER note ON ddl_command_start EXECUTE FUNCTION note();
    """)
    start_router(store={"url": database.url()})
    assert database.sql("SELECT DISTINCT timeout FROM seen") == "0"


def test_a_store_from_a_newer_release_is_refused_untouched(store):
    store.sql(
        "INSERT INTO router_formats (version, description, success, checksum, execution_time) "
        "SELECT 99, 'format 99', success, checksum, 0 FROM router_formats WHERE version = 1"
    )
    before = store.contents()
    assert "it has format 99, which a newer release wrote" in refusal(store.url)
    assert store.contents() == before


def test_a_store_that_cannot_be_opened_stops_the_start_with_the_cause(database, tmp_path):
    assert "password authentication failed" in refusal(database.url().replace("@", "x@"))
    assert "does not exist" in refusal(database.url().replace("test_", "gone_"))
    assert "TLS" in refusal(database.url().replace("disable", "verify-full"))
    notes = tmp_path / "notes.txt"
    notes.write_text("not a database\n" * 100)
    assert "file is not a database" in refusal(f"sqlite://{notes}")
    assert notes.read_text() == "not a database\n" * 100


def test_the_documented_backup_is_whole_and_only_its_owner_can_read_it(tmp_path):
    if not shutil.which("sqlite3"):
        pytest.skip("the sqlite3 program is not installed")
    manual = (installs.ROOT / "docs/how-to/deploying.md").read_text(encoding="utf-8")
    (command,) = re.findall(r"^.*sqlite3 .*VACUUM INTO.*$", manual, re.MULTILINE)
    shutil.copy(stored.FOLDER / f"{FORMATS[-1]}.sqlite", tmp_path / "decision-router.db")
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, umask=0o022)
    copy = tmp_path / "copy.db"
    assert copy.stat().st_mode & 0o777 == 0o600
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT COUNT(*) FROM router_agents").fetchone()[0] > 0
