"""A real Ollama that serves a real, very small chat model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import snapshot_download

from harness import installs
from harness.processes import running

PACKAGE = "ollama=0.24.0=cpu*"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
MODEL = "smollm2"
# By default this model writes until its context is full, and its threads spin on a busy machine.
MODELFILE = '''FROM {folder}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_predict 64
PARAMETER num_thread 1
'''


@dataclass
class Ollama:
    # The URL has no path. The OpenAI routes are under `/v1`.
    url: str
    model: str = MODEL


@contextmanager
def serving() -> Iterator[Ollama]:
    program = installs.conda(PACKAGE) / "ollama"
    recipe = PACKAGE + REVISION + MODELFILE
    home = installs.once(MODEL, recipe, lambda home: _import_model(program, home))
    with _server(program, home) as env:
        yield Ollama(f"http://{env['OLLAMA_HOST']}")


@contextmanager
def _server(program: Path, home: Path) -> Iterator[dict[str, str]]:
    """Yields the environment for a client. A separate home leaves the user's Ollama untouched."""
    env = {
        "HOME": str(home),
        "OLLAMA_MODELS": str(home / "models"),
        "OLLAMA_HOST": "127.0.0.1:0",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_KEEP_ALIVE": "-1",
    }
    with running([program, "serve"], env) as process:
        yield env | {"OLLAMA_HOST": process.wait_for(r"Listening on (127\.0\.0\.1:\d+)")[1]}


def _import_model(program: Path, home: Path) -> None:
    files = ["*.json", "model.safetensors"]
    weights = home / "weights"
    snapshot_download(
        REPOSITORY,
        revision=REVISION,
        local_dir=weights,
        allow_patterns=files,
        ignore_patterns=["*/*"],
    )
    (home / "Modelfile").write_text(MODELFILE.format(folder=weights))
    with _server(program, home) as env:
        installs.call(program, "create", MODEL, "-f", home / "Modelfile", env=env)
