"""The baseline for the local model's speed: ONNX Runtime, running the same file on one thread."""

import os
import time
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime

PROFILE = Path(__file__).parents[2] / "src/local_model/encoders/default.toml"


class Baseline:
    """Reads the default encoder from the router's cache, so a router must have started before."""

    def __init__(self, tokens: int) -> None:
        files = tomllib.loads(PROFILE.read_text(encoding="utf-8"))["files"]
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache / "decision-router/models" / files["repository"].replace("/", "--")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        model = folder / files["revision"] / files["model"]["path"]
        self.session = onnxruntime.InferenceSession(model, options)
        # The time depends on the number of tokens, and not on which they are.
        ids = np.arange(2000, 2000 + tokens, dtype=np.int64)[np.newaxis]
        self.inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }

    def run(self) -> float:
        """Returns the duration of one pass in milliseconds."""
        started = time.perf_counter()
        self.session.run(None, self.inputs)
        return (time.perf_counter() - started) * 1000
