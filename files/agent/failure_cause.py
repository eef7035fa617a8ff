"""Asks, before a job's failure is reported, whether the node was to blame."""

from __future__ import annotations

import dataclasses
import logging
import queue
from typing import Callable

from .attempts import Attempt

log = logging.getLogger(__name__)


class FailureTriage:
    """The queue of failed attempts. One round of checks serves all that failed before it began."""

    def __init__(self, checks: list[Callable[[], str | None]], on_settled: Callable[[], None]) -> None:
        self._checks, self._on_settled = checks, on_settled
        self._failed: queue.SimpleQueue[Attempt] = queue.SimpleQueue()

    def add(self, attempt: Attempt) -> None:
        """Settle the attempt soon."""
        self._failed.put(attempt)

    def run(self) -> None:
        """Check the node for each batch of failures, for ever."""
        while True:
            batch = [self._failed.get()]
            batch += [self._failed.get() for _ in range(self._failed.qsize())]
            fault = next(filter(None, map(_ask, self._checks)), None)
            for attempt in batch:
                if fault and (state := attempt.state):
                    reason = f"it failed with status {state.status.exit_code} on a sick node ({fault})"
                    state.status = dataclasses.replace(state.status, outcome="lost", reason=reason)
                attempt.settled.set()
            self._on_settled()


def _ask(check: Callable[[], str | None]) -> str | None:
    try:
        return check()
    except Exception:
        log.exception("a check after a failed job crashed")
        return None
