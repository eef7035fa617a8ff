"""Sums by day, so that a report costs the same however many jobs and readings lie behind it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..clock import Clock
from ..store.store import Store

DAY = 86400
ALL = ""
"""In place of a sign: whatever the node showed."""
MOST_DAYS = 366


def by_day(start: float, end: float) -> Iterator[tuple[int, float]]:
    """The days between two dates, each with its seconds of that time; a year's at most."""
    last = int(end // DAY)
    for day in range(max(int(start // DAY), last - MOST_DAYS), last + 1):
        if (seconds := min(end, (day + 1) * DAY) - max(start, day * DAY)) > 0:
            yield day, seconds


class Tallies:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._clock = store, clock
        self._unwritten: defaultdict[tuple[int, str, str], float] = defaultdict(float)

    def add(self, what: str, amount: float, signs: Iterable[str] = (), date: float | None = None) -> None:
        """Count for the whole cluster, and for each of the signs that the node had shown. It waits for a flush."""
        day = int((self._clock.date() if date is None else date) // DAY)
        for sign in (ALL, *signs):
            self._unwritten[day, sign, what] += amount

    def count(self, what: str, amount: float, signs: Iterable[str] = (), date: float | None = None) -> None:
        """Add, and save it in the same commit as the thing that it counts."""
        self.add(what, amount, signs, date)
        self._store.defer("tallies", None, self.flush)

    def flush(self) -> None:
        if self._unwritten:
            sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4)"
            sql += " ON CONFLICT (day, sign, what) DO UPDATE SET amount = tallies.amount + ?4"
            self._store.execute_many(sql, [(*key, amount) for key, amount in self._unwritten.items()])
            self._unwritten.clear()

    def since(self, day: int) -> defaultdict[str, float]:
        """The whole cluster's sums."""
        sql = "SELECT what, sum(amount) FROM tallies WHERE day >= ? AND sign = ? GROUP BY what"
        return defaultdict(float, map(tuple, self._store.query(sql, (day, ALL))))

    def expire(self, before: float) -> None:
        self._store.execute("DELETE FROM tallies WHERE day < ?", (before // DAY,))
