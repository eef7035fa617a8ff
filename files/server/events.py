"""The log of things that happened once."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass

from ...plugins.module_utils.text import printable
from .signals import Listeners
from .store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Event:
    """One with a `user` is for that user and operators; the others are for all."""

    id: int
    time: float
    kind: str
    message: str
    node: str | None
    job: int | None
    user: str | None


class Events:
    """Keeps events, logs them and tells listeners."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.on_event: Listeners[[Event]] = Listeners()

    def add(
        self,
        kind: str,
        message: str,
        *,
        node: str | None = None,
        job: int | None = None,
        user: str | None = None,
        key: str | None = None,
        when: float | None = None,
    ) -> None:
        """Record an event, unless this node has already sent one with the same `key`."""
        row = (when or time.time(), kind, printable(message), node, job, user)
        cursor = self._store.execute("INSERT OR IGNORE INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (*row, key))
        if cursor.rowcount and cursor.lastrowid:
            log.info("%s", message, extra={"fields": {"event": kind, "node": node, "job": job}})
            self.on_event(Event(cursor.lastrowid, *row))
