"""Sums by day, so that a report costs the same however many jobs and readings lie behind it."""

from collections import defaultdict
from collections.abc import Iterable

from ..clock import Clock
from ..store.store import Store

DAY = 86400
ALL = ""
"""In place of a sign: whatever the node showed."""


class Tallies:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._unwritten: defaultdict[tuple[int, str, str], float] = defaultdict(float)

    def add(self, what: str, amount: float, signs: Iterable[str] = ()) -> None:
        """Count for the whole cluster, and for each of the signs that the node had shown."""
        day = int(self._clock.date() // DAY)
        for sign in (ALL, *signs):
            self._unwritten[day, sign, what] += amount

    def flush(self) -> None:
        if self._unwritten:
            sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4)"
            sql += " ON CONFLICT (day, sign, what) DO UPDATE SET amount = amount + ?4"
            self._store.execute_many(sql, [(*key, amount) for key, amount in self._unwritten.items()])
            self._unwritten.clear()

    def since(self, day: int) -> defaultdict[str, float]:
        """The whole cluster's sums."""
        sql = "SELECT what, sum(amount) FROM tallies WHERE day >= ? AND sign = ? GROUP BY what"
        return defaultdict(float, map(tuple, self._store.query(sql, (day, ALL))))

    def expire(self, before: float) -> None:
        self._store.execute("DELETE FROM tallies WHERE day < ?", (before // DAY,))
