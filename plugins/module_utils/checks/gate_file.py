"""Keeps the gates over restarts and reboots."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from .. import state_file
from ..records import to_json
from .gate import Gate
from .slot import aside


@dataclass
class _Saved:
    gates: dict[str, Gate] = field(default_factory=dict)


class GateFile:
    """Writes on a thread of its own, since the disk may be the sick part. With no path it keeps nothing."""

    def __init__(self, path: str | None, gates: Callable[[], dict[str, Gate]]) -> None:
        self._path, self._gates = path, gates
        self._writing = threading.Lock()
        self.stale = False

    def load(self) -> dict[str, Gate]:
        """By the name of the check."""
        return saved.gates if self._path and (saved := state_file.load(_Saved, self._path)) else {}

    def text(self) -> str:
        """What the file holds once it is written."""
        return to_json(_Saved(self._gates()))

    def save(self, patience: float = 0) -> None:
        """Write if `stale`, which a full disk leaves set."""
        if self._path and self.stale and self._writing.acquire(blocking=False):
            aside(functools.partial(self._write, self._path), 0)
        if patience and self._writing.acquire(timeout=patience):
            self._writing.release()

    def _write(self, path: str) -> None:
        try:
            while self.stale:
                self.stale = False
                state_file.save(path, _Saved(self._gates()), durable=True)
        except OSError:
            self.stale = True
        finally:
            self._writing.release()
