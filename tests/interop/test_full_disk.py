"""Tests of a SQLite store on a disk that fills up. The disk is a private tmpfs."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness.router import serving
from harness.waiting import PROMPTLY, within

UNSHARE = ["unshare", "--map-root-user", "--mount"]
MOUNT = 'mkdir disk && mount -t tmpfs -o size=32m tmpfs disk && exec "$@"'
LARGE = "x" * 200_000


@pytest.fixture
def router(request, tmp_path, agent):
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("this system does not allow a private mount")
    config = {
        "models": [{"kind": "systemone", "url": agent.url, "model": "m"}],
        "store": {"url": "sqlite://disk/store.db"},
        "keys": [{"name": key, "key": key, "role": "admin"} for key in ("busy", "quiet")],
        **getattr(request, "param", {}),
    }
    with serving(tmp_path, config, launcher=[*UNSHARE, "sh", "-c", MOUNT, "sh"]) as router:
        router.register("a", f"{agent.url}/a")
        yield router


def is_saved(router, conversation, text=LARGE):
    reply = router.route(text, agent="a", conversation_id=conversation)
    assert reply["output"] == {"agent": "a"}
    return not reply["decision"].get("warnings")


def test_a_key_that_fills_the_disk_loses_its_oldest_conversations_and_saves_go_on(router, agent):
    quiet = {"Authorization": "Bearer quiet"}
    turn = {"input": "hi", "agent": "a", "conversation_id": "oldest"}
    assert router.http.post("/route", json=turn, headers=quiet).status_code == 200

    # Together these are twice the size of the disk.
    for n in range(320):
        within(PROMPTLY, lambda n=n: is_saved(router, f"c{n}"))
        agent.calls.clear()
    assert router.metric("router_unsaved_turns_total") > 0
    assert router.metric('router_conversations_evicted_total{limit="disk"}') > 160
    assert router.metric("router_store_up") == 1
    assert router.http.get("/conversations/c0").status_code == 404
    assert router.http.get("/conversations/c300").status_code == 200
    assert router.http.get("/conversations/oldest", headers=quiet).status_code == 200
    router.register("b", agent.url)


def test_a_disk_that_another_program_fills_loses_nothing_and_recovers(router, tmp_path):
    for n in range(30):
        assert is_saved(router, f"c{n}")
    filler = Path(f"/proc/{router.process.popen.pid}/root{tmp_path}/disk/filler")
    with suppress(OSError):
        filler.write_bytes(bytes(32 << 20))

    assert not all(is_saved(router, f"new{n}") for n in range(10))
    within(PROMPTLY, lambda: not is_saved(router, "more") and router.metric("router_store_up") == 0)

    filler.unlink()
    within(PROMPTLY, lambda: router.metric("router_store_up") == 1)
    assert is_saved(router, "after")
    assert all(router.http.get(f"/conversations/c{n}").status_code == 200 for n in range(30))


def test_a_disk_that_another_program_fills_gradually_loses_nothing_and_recovers(router, tmp_path):
    for n in range(40):
        assert is_saved(router, f"c{n}", "x" * 50_000)
    filler = Path(f"/proc/{router.process.popen.pid}/root{tmp_path}/disk/filler")
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        for n in range(32):
            file.write(bytes(1 << 20))
            if not is_saved(router, f"new{n}"):
                # The router retries twice a second, and must see each step.
                time.sleep(0.6)
    assert router.metric("router_unsaved_turns_total") > 0

    filler.unlink()
    within(PROMPTLY, lambda: router.metric("router_store_up") == 1)
    assert is_saved(router, "after")
    assert router.metric('router_conversations_evicted_total{limit="disk"}') == 0
    assert all(router.http.get(f"/conversations/c{n}").status_code == 200 for n in range(40))


LOGGING = {"server": {"record_inputs": True}, "decisions": {"persist": True}}


@pytest.mark.parametrize("router", [LOGGING], indirect=True)
def test_a_decision_log_that_fills_the_disk_loses_its_oldest_records_and_goes_on(router):
    history = [{"role": "user", "content": "x" * 1024}] * 6
    # Together these are about the size of the disk.
    ids = [router.route("x" * 2048, history=history, dry_run=True)["id"] for _ in range(3500)]
    router.process.wait_for("fewer decisions are kept")
    within(
        PROMPTLY,
        lambda: router.http.get("/decisions?limit=1").json()["decisions"][0]["id"] == ids[-1],
    )
    assert router.http.get(f"/decisions/{ids[0]}").status_code == 404
