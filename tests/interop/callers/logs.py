"""Collects the warnings that an SDK would show to its user."""

import logging

warnings: list[str] = []


class Collector(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warnings.append(f"{record.name}: {record.getMessage()}")


logging.getLogger().addHandler(Collector(logging.WARNING))
