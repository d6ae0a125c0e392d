"""Tests of PostgreSQL as it is deployed: pooled, with few rights, locked or read-only."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness import postgres
from harness.link import linking
from harness.pgbouncer import pooling
from harness.postgres import PASSWORD, USER
from harness.waiting import PROMPTLY, within


@pytest.fixture
def start(start_router, agent):
    """Starts a router on a store. Requests name their agent, so its model is never asked."""
    model = {"kind": "systemone", "url": agent.url, "model": "m"}
    return lambda url: start_router(models=[model], store={"url": url})


def warnings(router, text, conversation="c", **fields):
    reply = router.route(text, agent="a", conversation_id=conversation, **fields)
    assert reply["output"] == {"agent": "a"}
    return reply["decision"].get("warnings", [])


def sessions(database, condition="true"):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    clients = f"{others} AND backend_type = 'client backend'"
    return int(
        database.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {clients} AND {condition}")
    )


@contextmanager
def locked(database, mode):
    command = [database.programs / "psql", "--no-psqlrc", "--quiet", "-tA", database.url()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as psql:
        psql.stdin.write(f"BEGIN; LOCK router_conversations IN {mode} MODE; SELECT 'locked';\n")
        assert psql.stdout.readline() == "locked\n"
        yield


@pytest.mark.parametrize(
    "settings",
    [[], ["pool_mode = transaction", "default_pool_size = 3", "server_round_robin = 1"]],
    ids=["session", "transaction"],
)
def test_replicas_start_and_write_through_pgbouncer(start, database, agent, settings):
    with pooling(database, *settings) as port, ThreadPoolExecutor(8) as pool:
        routers = list(pool.map(start, [database.url(port)] * 2))
        routers[0].register("a", f"{agent.url}/a")
        within(PROMPTLY, lambda: routers[1].metric("router_agents") == 1)

        def write(n):
            routers[n % 2].register(f"a{n}", agent.url)
            assert warnings(routers[n % 2], f"t{n}") == []

        list(pool.map(write, range(40)))
        within(PROMPTLY, lambda: [r.metric("router_agents") for r in routers] == [41, 41])
        for router in routers:
            assert len(router.http.get("/conversations/c").json()["history"]) == 80
            assert router.metric("router_store_up") == 1
            assert "ERROR" not in router.process.log


def test_a_role_without_the_create_right_serves_a_migrated_store(start, database, agent):
    start(database.url())
    role = f"limited_{database.name}"
    database.sql(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';"
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC;"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}"
    )
    router = start(database.url().replace(f"//{USER}:", f"//{role}:"))
    router.register("a", f"{agent.url}/a")
    assert warnings(router, "hi") == []


def test_a_dump_of_the_routers_tables_restores_into_an_empty_database(start, database, agent):
    router = start(database.url())
    router.register("a", f"{agent.url}/a")
    assert warnings(router, "first") == []
    empty = database.sibling()
    empty.sql(database.dump("--table", "router_*"))
    assert warnings(start(empty.url()), "second") == []
    assert agent.calls[-1].body["history"][0]["content"] == "first"


def test_a_read_only_server_is_reported_and_its_connections_are_replaced(start, database, agent):
    # As with a demoted primary, a session stays read-only for as long as it lasts.
    router = start(database.url())
    router.register("a", f"{agent.url}/a")
    assert warnings(router, "first") == []
    database.sql(
        f"ALTER DATABASE {database.name} SET default_transaction_read_only = on;"
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    within(PROMPTLY, lambda: router.http.get("/conversations/c").status_code == 200)
    (warning,) = warnings(router, "unsaved")
    assert "could not be saved" in warning
    assert router.metric("router_store_up") == 0
    assert router.metric("router_unsaved_turns_total") == 1

    database.sql(
        "SET default_transaction_read_only = off;\n"
        f"ALTER DATABASE {database.name} RESET default_transaction_read_only"
    )
    within(PROMPTLY, lambda: router.metric("router_store_up") == 1)
    within(PROMPTLY, lambda: warnings(router, "saved") == [])


def test_reads_work_while_every_write_waits_for_a_lock(start, database, agent):
    router = start(database.url())
    router.register("a", f"{agent.url}/a")
    assert warnings(router, "first") == []
    with locked(database, "EXCLUSIVE"), ThreadPoolExecutor(30) as pool:
        replies = list(pool.map(lambda _: warnings(router, "hi", timeout_ms=2500), range(30)))
        assert all(len(found) == 1 and "could not be saved" in found[0] for found in replies)
        assert all(call.body["history"][0]["content"] == "first" for call in agent.calls[1:])
        within(PROMPTLY, lambda: router.metric("router_store_up") == 0)
        router.register("b", agent.url)
        assert sessions(database, "wait_event_type = 'Lock'") <= 5
    within(PROMPTLY, lambda: router.metric("router_store_up") == 1)


def test_a_read_that_hangs_leaves_time_for_the_agents(start, database, agent):
    with linking(database.port) as link:
        router = start(database.url(link.port))
        router.register("a", f"{agent.url}/a")
        link.swallow()
        missing, unsaved = warnings(router, "hi", timeout_ms=2000)
        assert "earlier turns are missing" in missing
        assert "could not be saved" in unsaved


def test_a_busy_replica_uses_at_most_ten_connections(start, database, agent):
    router = start(database.url())
    router.register("a", f"{agent.url}/a")
    with ThreadPoolExecutor(30) as pool:
        list(pool.map(lambda n: warnings(router, "hi", f"c{n}"), range(120)))
    assert 2 < sessions(database) <= 10


def test_the_password_may_come_from_the_environment(start_router, database, agent):
    model = {"kind": "systemone", "url": agent.url, "model": "m"}
    store = {"url": database.url().replace(f":{PASSWORD}", "")}
    start_router({"PGPASSWORD": PASSWORD}, models=[model], store=store).register("a", agent.url)


def test_verify_full_needs_tls_with_a_trusted_certificate_for_the_host(
    start, database, agent, tmp_path
):
    def verified(server):
        return server.url().replace("sslmode=disable", "sslmode=verify-full")

    with pytest.raises(RuntimeError, match="does not support TLS"):
        start(verified(database))

    certificate = postgres.self_signed_certificate(tmp_path)
    with postgres.serving(certificate) as server:
        with pytest.raises(RuntimeError, match="UnknownIssuer"):
            start(verified(server))
        trusted = f"{verified(server)}&sslrootcert={certificate}"
        with pytest.raises(RuntimeError, match="not valid for name"):
            start(trusted.replace("127.0.0.1", "localhost"))

        start(trusted).register("a", agent.url)
        encrypted = "pid IN (SELECT pid FROM pg_stat_ssl WHERE ssl)"
        assert sessions(server, encrypted) > 0
        assert sessions(server, f"NOT {encrypted}") == 0


def test_an_ignored_url_parameter_is_named_without_its_value(start, database):
    router = start(f"{database.url()}&sslmod=private-value&application_name=router")
    log = router.process.log
    assert log.count("which is ignored") == 1
    assert 'the parameter "sslmod"' in log
    assert "private-value" not in log
