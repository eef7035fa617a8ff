"""Each node's gauges over time: ever coarser with age, and gone after 90 days."""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..store.store import Store
from .gauges import Gauges

Span = Literal["3h", "24h", "7d", "90d"]


class Tier(NamedTuple):
    step: int
    length: int


TIERS: dict[Span, Tier] = {
    "3h": Tier(60, 3 * 3600),
    "24h": Tier(600, 86400),
    "7d": Tier(3600, 7 * 86400),
    "90d": Tier(43200, 90 * 86400),
}


def _worse(gauge: str) -> str:
    old, new = f"readings.{gauge}", f"excluded.{gauge}"
    return f"CASE WHEN {old} IS NULL OR {new} {'<' if gauge == 'fan' else '>'} {old} THEN {new} ELSE {old} END"


_KEEP_WORST = "INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (step, time, node) DO UPDATE SET "
_KEEP_WORST += ", ".join(f"{gauge} = {_worse(gauge)}" for gauge in Gauges._fields)


@dataclass
class Series:
    """Each gauge has one value for each of `times`, or null where nothing was measured."""

    step: int
    times: list[int]
    gauges: dict[str, list[float | None]]


class Readings:
    """A step keeps its worst reading, not the mean, so that a spike is still there after downsampling."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unwritten: list[tuple[int, float, str, Gauges]] = []

    def add(self, node: str, gauges: Gauges, time: float, seconds: float = 0) -> None:
        """A reading that sums up many `seconds` stays out of the tiers whose steps are shorter."""
        if gauges != Gauges():
            self._unwritten.append((int(time), seconds, node, gauges))

    def flush(self) -> None:
        readings, self._unwritten = self._unwritten, []
        for step, _ in TIERS.values() if readings else ():
            rows = (
                (step, time - time % step, node, *gauges) for time, seconds, node, gauges in readings if seconds <= step
            )
            self._store.execute_many(_KEEP_WORST, rows)

    def expire(self, now: float) -> None:
        """Drop each tier's oldest step if it is due. All that a long stop leaves would take too long at once."""
        for step, length in TIERS.values():
            for row in self._store.query("SELECT time FROM readings WHERE step = ? ORDER BY time LIMIT 1", (step,)):
                if row["time"] < now - length:
                    self._store.execute("DELETE FROM readings WHERE step = ? AND time = ?", (step, row["time"]))

    def series(self, node: str, span: Span, now: float) -> Series:
        self.flush()
        step, length = TIERS[span]
        last = int(now) // step * step
        times = list(range(last - length + step, last + step, step))
        sql = "SELECT * FROM readings WHERE step = ? AND time IN (SELECT CAST(value AS BIGINT) FROM json_each(?))"
        sql += " AND node = ?"
        rows = {row["time"]: row for row in self._store.query(sql, (step, json.dumps(times), node))}
        gauges = {name: [rows[time][name] if time in rows else None for time in times] for name in Gauges._fields}
        return Series(step, times, gauges)
