"""What a check remembers over restarts of the agent."""

from __future__ import annotations

import contextlib
import threading
from typing import Generic, TypeVar
from urllib.parse import quote

from .. import state_file
from ..records import to_json
from .host import Host

T = TypeVar("T")


class Memo(Generic[T]):
    """A full or broken state directory is the disk check's to report, so here it only delays the saving."""

    def __init__(self, kind: type[T], host: Host, name: str) -> None:
        path = host.state_dir and f"{host.state_dir}/check-{quote(name, safe='')}.json"
        self._path = None if host.standalone else path
        self.value: T = (state_file.load(kind, path) if path else None) or kind()
        self._saved = to_json(self.value)
        self._lock = threading.Lock()

    def save(self) -> None:
        """Write `value` if it has changed."""
        with self._lock, contextlib.suppress(OSError):
            if self._path and (text := to_json(self.value)) != self._saved:
                state_file.save(self._path, self.value, durable=True)
                self._saved = text
