"""Sums by day, so that a report costs the same however many jobs and readings lie behind it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ..store import Store

DAY = 86400
ALL = ""
"""In place of a sign: whatever the node showed."""


class Tallies:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwritten: defaultdict[tuple[int, str, str], float] = defaultdict(float)

    def add(self, what: str, amount: float, now: float, signs: Iterable[str] = ()) -> None:
        """Count for the whole cluster, and for each of the signs that the node had shown."""
        day = int(now // DAY)
        for sign in (ALL, *signs):
            self._unwritten[day, sign, what] += amount

    def flush(self) -> None:
        if self._unwritten:
            sql = "INSERT INTO tallies VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET amount = amount + excluded.amount"
            self._store.execute_many(sql, [(*key, amount) for key, amount in self._unwritten.items()])
            self._unwritten.clear()

    def expire(self, before: float) -> None:
        self._store.execute("DELETE FROM tallies WHERE day < ?", (before // DAY,))
