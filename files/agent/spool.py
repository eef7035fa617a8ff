"""Events that the server has not acknowledged. They outlive a restart of the agent, unless the disk is full."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter

from ...plugins.module_utils import state_file
from ...plugins.module_utils.text import printable
from ..common.messages.agent import Event

MAX_EVENTS = 2000


def new_event(kind: str, message: str, job: int | None = None) -> Event:
    """An event that happens now."""
    return Event(os.urandom(12).hex(), time.time(), kind, printable(message)[:4096], job)


class Spool:
    """The queue of events for the server. When it is full, the oldest of the commonest kind gives way."""

    def __init__(self, state_dir: str) -> None:
        self._path = os.path.join(state_dir, "events.json")
        self._lock = threading.Lock()
        self.events: list[Event] = state_file.load(list[Event], self._path) or []

    def add(self, event: Event) -> None:
        """Keep an event for the server."""
        with self._lock:
            events = [*self.events, event]
            if len(events) > MAX_EVENTS:
                ((commonest, _),) = Counter(each.kind for each in events).most_common(1)
                events.remove(next(each for each in events if each.kind == commonest))
            self._keep(events)

    def acknowledge(self, sent: list[Event]) -> None:
        """Drop the events that the server has."""
        keys = {event.key for event in sent}
        with self._lock:
            self._keep([event for event in self.events if event.key not in keys])

    def _keep(self, events: list[Event]) -> None:
        if events != self.events:
            self.events = events
            with contextlib.suppress(OSError):
                state_file.save(self._path, events)
