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


def fill(router, agent):
    """Saves conversations until there is no room, and returns the ids of those that were saved."""
    ids, refusals = [], 0
    while refusals < 3:
        assert len(ids) < 320, "twice the size of the disk was saved"
        if is_saved(router, f"c{len(ids)}"):
            ids.append(f"c{len(ids)}")
            refusals = 0
        else:
            refusals += 1
            # The router retries twice a second, and may get space back from its log.
            time.sleep(0.6)
        agent.calls.clear()
    assert len(ids) > 50
    return ids


def test_conversations_that_fill_the_disk_are_kept_and_deleting_some_makes_room(router, agent):
    ids = fill(router, agent)
    assert all(router.http.get(f"/conversations/{id}").status_code == 200 for id in ids)
    router.register("b", agent.url)

    for id in ids[:30]:
        assert router.http.delete(f"/conversations/{id}").status_code == 204
    assert is_saved(router, "after")
    assert router.metric("router_store_up") == 1


def test_a_stop_with_no_room_to_rewrite_the_file_says_so_and_succeeds(router, agent):
    ids = fill(router, agent)
    assert router.http.delete(f"/conversations/{ids[0]}").status_code == 204
    router.process.popen.terminate()
    assert router.process.popen.wait(PROMPTLY) == 0
    router.process.wait_for("parts of erased data may stay .* full")


@pytest.mark.parametrize("router", [{"conversations": {"ttl_secs": 20}}], indirect=True)
def test_conversations_that_fill_the_disk_make_room_when_they_expire(router, agent):
    fill(router, agent)
    within(20 + PROMPTLY, lambda: is_saved(router, "after") or time.sleep(0.5))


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
    assert all(router.http.get(f"/conversations/c{n}").status_code == 200 for n in range(40))


LOGGING = {"server": {"record_inputs": True}, "decisions": {"persist": True}}


@pytest.mark.parametrize("router", [LOGGING], indirect=True)
def test_a_decision_log_that_fills_the_disk_deletes_nothing_and_routing_goes_on(router):
    assert is_saved(router, "first")
    history = [{"role": "user", "content": "x" * 1024}] * 6
    # Together these are about the size of the disk.
    ids = [router.route("x" * 2048, history=history, dry_run=True)["id"] for _ in range(3500)]
    router.process.wait_for("cannot write to the store")
    assert router.http.get(f"/decisions/{ids[0]}").status_code == 200
    assert router.http.get("/conversations/first").status_code == 200
