"""Prints Markdown tables a row at a time, and selects rows by name."""

import sys
from collections.abc import Collection

_columns: list[str] = []


def print_row(cells: dict[str, str]) -> None:
    """Begins a new table if the columns differ from those of the last row."""
    if list(cells) != _columns:
        gap = "\n" if _columns else ""
        _columns[:] = cells
        print(f"{gap}| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
    print(f"| {' | '.join(cells.values())} |", flush=True)


def report(measure: str, figure: str, target: str, reached: bool) -> None:
    verdict = "yes" if reached else "NO"
    print_row({"Measure": measure, "Figure": figure, "Target": target, "Reached": verdict})


def select(names: Collection[str], words: list[str]) -> list[str]:
    """Returns the names that contain any of the words."""
    for word in words:
        if not any(word in name for name in names):
            sys.exit(f"no row's name contains {word}; there are {', '.join(names)}")
    return [name for name in names if any(word in name for word in words)]
