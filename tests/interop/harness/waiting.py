"""Waits for state that has no change notification."""

import time
from collections.abc import Callable

# Far less than the minute that a large write may take, and far more than a check's few seconds.
PROMPTLY = 15


def within(seconds: float, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + seconds
    while True:
        late = time.monotonic() > deadline
        if condition():
            return
        assert not late, f"not within {seconds} s"
        time.sleep(0.01)
