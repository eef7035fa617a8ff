"""Gives out job ids, none of them twice."""

import os

from ....plugins.module_utils import state_file
from ..store.database import IDS_FILE
from ..store.store import Store

_BLOCK = 10_000
SKIP, SKIP_PER_SECOND = 1_000_000, 100


class JobIds:
    def __init__(self, store: Store, directory: str) -> None:
        self._next, self._path = store.saved("next_job", int), os.path.join(directory, IDS_FILE)
        self._ceiling = state_file.load(int, self._path) or 0

    @property
    def next(self) -> int:
        return self._next.get("", 1)

    def take(self, count: int) -> int:
        """The first of that many."""
        first = self.next
        if first + count > self._ceiling:
            state_file.save(self._path, first + count + _BLOCK, durable=True)
            self._ceiling = first + count + _BLOCK
        self._next[""] = first + count
        return first

    def skip(self, backup_age: float) -> int:
        """Pass over those that may have been given out since a backup, and return how many.

        The file knows them only on the host that gave them out. On another, a later restore skips more.
        """
        count = max(SKIP + int(max(backup_age, 0) * SKIP_PER_SECOND), self._ceiling - self.next)
        self.take(count)
        return count
