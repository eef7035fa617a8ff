"""Asks, before a job's failure is reported, whether the node was to blame."""

from __future__ import annotations

import dataclasses
import logging
import queue
from typing import Callable

from .attempts import Attempt

log = logging.getLogger(__name__)


class Inquest:
    """One round of questions serves all the jobs that failed before it began."""

    def __init__(self, questions: list[Callable[[], str | None]], on_settled: Callable[[], None]) -> None:
        self._questions, self._on_settled = questions, on_settled
        self._failed: queue.SimpleQueue[Attempt] = queue.SimpleQueue()

    def open(self, attempt: Attempt) -> None:
        """Settle the attempt soon."""
        self._failed.put(attempt)

    def run(self) -> None:
        """Hold inquests for ever."""
        while True:
            cases = [self._failed.get()]
            cases += [self._failed.get() for _ in range(self._failed.qsize())]
            fault = next(filter(None, map(_ask, self._questions)), None)
            for attempt in cases:
                if fault and (standing := attempt.standing):
                    reason = f"it failed with status {standing.status.exit_code} on a sick node ({fault})"
                    standing.status = dataclasses.replace(standing.status, outcome="lost", reason=reason)
                attempt.settled.set()
            self._on_settled()


def _ask(question: Callable[[], str | None]) -> str | None:
    try:
        return question()
    except Exception:
        log.exception("an inquest failed")
        return None
