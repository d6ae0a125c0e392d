"""`agents import` and `eval`. The model is remote, so that encoding does not hide their cost."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benches.local import harness

import rig
from features.routers import ADMIN_KEY, NUMBERS, Router, Testbed
from features.stores import Store
from features.timing import Action, Feature, Scene


def run(*arguments: str | Path) -> str:
    command = [rig.router_binary(), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def write(router: Router, name: str, value: object) -> Path:
    path = router.server.config.with_name(name)
    path.write_text(json.dumps(value))
    return path


def import_agents(changed_field: str, effect: str, count: int) -> Action:
    """Imports agents with ten examples each. One of their fields differs in each import."""
    records = [{**it, "description": it["name"]} for it in harness.agents(count)]

    def action(router: Router) -> None:
        number = next(NUMBERS)
        changed = [{**it, changed_field: f"{it[changed_field]}-{number}"} for it in records]
        server = ["--server", router.server.url, "--admin-key", ADMIN_KEY]
        output = run("agents", "import", write(router, "agents.json", changed), "--prune", *server)
        if f"{count} {effect}" not in output:
            raise RuntimeError(output[-1000:])

    return action


@contextmanager
def with_imported(testbed: Testbed, store: Store, count: int) -> Iterator[Router]:
    with testbed.router(store) as router:
        import_agents("description", "added", count)(router)
        yield router


def evaluate(count: int) -> Action:
    """Uses the router's config file, but not the router."""
    cases = [{"input": f"{harness.REQUEST} {n}", "expected": ["a0"]} for n in range(count)]

    def action(router: Router) -> None:
        agents = write(router, "agents.json", [{"name": f"a{n}"} for n in range(3)])
        files = ["--agents", agents, "--cases", write(router, "cases.json", cases)]
        report = json.loads(run("eval", "--config", router.server.config, *files, "--json"))
        if report["end_to_end"]["count"] != count:
            raise RuntimeError(report)

    return action


IMPORTS = [
    Feature("import/replace", partial(import_agents, "description", "replaced")),
    # This is last, because it changes the names.
    Feature("import/add-and-prune", partial(import_agents, "name", "added")),
]
SCENES = [
    Scene(with_imported, 100, "agents", IMPORTS),
    Scene(
        lambda testbed, store, _: testbed.router(store), 500, "cases", [Feature("eval", evaluate)]
    ),
]
