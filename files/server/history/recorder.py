"""Follows the nodes and jobs, and writes their history."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages.health import CheckResult
from ....plugins.module_utils.records import build
from ....plugins.module_utils.text import printable
from ...common.ladders import DOWN
from ...common.messages.measurements import Series
from ..clock import Clock
from ..encoding import encode
from ..jobs.records import Ending, Job
from ..nodes.records import Node, State
from ..nodes.table import Nodes
from ..store.sql import indexable, upsert
from ..store.store import Store
from .gauges import Gauges, read_gauges, worst_gauges
from .readings import Readings
from .signs import Signs
from .tallies import Tallies
from .use import Use

FLUSH_EVERY = 2
COUNT_EVERY = 10
LONGEST_GAP = 300
"""Of a longer wait for a status or a tick, the rest was not watched and counts for nothing."""


@dataclass(slots=True)
class Glance:
    """A node as last seen, digested once for the pages, metrics and tallies that look at all nodes."""

    state: State = "down"
    counted_as: State | None = None
    """For availability. A drained node that is switched off is still drained; one not heard is none."""
    unheard: bool = False
    slots: int = 0
    """Those that it gives the built-in queue."""
    gauges: Gauges = field(default_factory=Gauges)
    warnings: list[str] = field(default_factory=list)
    unknown: dict[str, float] = field(default_factory=dict)
    """Since when each of these checks has had no result."""
    faults: dict[str, int] = field(default_factory=dict)
    """The rows of those that count, by name."""
    excused: dict[str, int] = field(default_factory=dict)
    """The rows of the others: a user's doing, or begun under a drain that still lasts."""
    signs: Signs = field(default_factory=Signs)
    measured: float = 0
    watched: float = 0
    """Up to when its time without a fault has been tallied."""

    @property
    def shown(self) -> str:
        """The state, but `unheard` for a node that is only ready by the word of an earlier run of the server."""
        return "unheard" if self.unheard and self.state == "ready" else self.state

    @property
    def doubts(self) -> str:
        """The checks that warn or have no result, in words."""
        kinds = (("no result from", self.unknown), ("warning from", self.warnings))
        return "; ".join(f"{words} {', '.join(names)}" for words, names in kinds if names)


class Recorder:
    """Faults are written at once. Readings and tallies wait a moment, so that many share one commit."""

    def __init__(
        self, store: Store, clock: Clock, nodes: Nodes, readings: Readings, tallies: Tallies, use: Use
    ) -> None:
        self._store, self._clock, self.readings, self.tallies = store, clock, readings, tallies
        self.use = use
        self._swept: dict[str, tuple[float, list[CheckResult]]] = {}
        self.glances: dict[str, Glance] = {}
        self.faults_begun = 0
        """Since the server started."""
        self._counted: Counter[State | None] = Counter()
        self._counted_at, self._next_flush, self._next_count = clock.now(), 0.0, 0.0
        for row in self._store.query("SELECT id, node, name, counted FROM faults WHERE ended IS NULL"):
            glance = self._glance(row["node"])
            (glance.faults if row["counted"] else glance.excused)[row["name"]] = row["id"]
        for name in self.glances.keys() - nodes.hosts.keys():
            self._forget(name)

    def flush(self) -> None:
        """Write all that waits."""
        self._count_states(self._clock.now())
        self._write_sweeps()
        self.tallies.flush()

    def _write_sweeps(self) -> None:
        self.readings.flush()
        if swept := [(name, time, encode(checks).decode()) for name, (time, checks) in self._swept.items()]:
            self._store.execute_many(upsert("last_checks", "node", "time, results"), swept)
            self._swept.clear()

    def take_window(self, node: Node, ended: float, seconds: float, series: list[Series]) -> None:
        """It has the peaks between two statuses, and what was measured while the server was away."""
        if 0 < ended < self._clock.date() + LONGEST_GAP:
            self.readings.add(node.name, worst_gauges(series), ended, seconds)

    def faults_of(self, node: str, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        return list(
            map(dict, self._store.query("SELECT * FROM faults WHERE node = ? ORDER BY id DESC LIMIT ?", (node, limit)))
        )

    def last_checks(self, node: Node) -> tuple[float | None, list[CheckResult]]:
        """When the node was last heard and what its checks saw, be it before the server started."""
        if node.checks and node.last_seen:
            return node.last_seen, node.checks
        row = self._store.one("SELECT time, results FROM last_checks WHERE node = ?", (node.name,))
        if node.session.id or not row:
            return node.last_seen, node.checks
        return node.last_seen or row["time"], build(list[CheckResult], json.loads(row["results"]), strict=False)

    def _glance(self, name: str) -> Glance:
        if name not in self.glances:
            self.glances[name] = Glance()
            self._counted[None] += 1
        return self.glances[name]

    def _forget(self, name: str) -> None:
        if glance := self.glances.pop(name, None):
            now = self._clock.now()
            self._count_states(now)
            self._counted[glance.counted_as] -= 1
            self.use.offer(-glance.slots)
            self._end_faults(glance, [*glance.faults, *glance.excused], now)
            self._swept.pop(name, None)
            self._store.execute("DELETE FROM last_checks WHERE node = ?", (name,))

    def follow(self, node: Node) -> None:
        if not node.compute:
            self._forget(node.name)
            return
        glance, record, now = self._glance(node.name), node.record, self._clock.now()
        glance.state = "drained" if record.maintenance else node.state
        glance.unheard = node.unheard
        slots = record.status.capacity.slots if record.status and not node.under_slurm else 0
        self.use.offer(slots - glance.slots)
        glance.slots = slots
        counted_as = "drained" if node.drained else None if node.unheard else glance.state
        counted_as = counted_as if record.status else None
        if counted_as != glance.counted_as:
            self._count_states(now)
            self._counted[glance.counted_as] -= 1
            self._counted[counted_as] += 1
            glance.counted_as = counted_as
        if record.silent or record.agent_away:
            glance.gauges, glance.warnings, glance.unknown = Gauges(), [], {}
        self._follow_faults(node, glance, now)

    def _follow_faults(self, node: Node, glance: Glance, now: float) -> None:
        status = node.record.status
        if status is None:
            return
        faults = {indexable(fault.name): fault.message for fault in status.health.faults}
        users = {indexable(fault.name) for fault in status.health.faults if fault.users_doing}
        if node.lost:
            faults[DOWN] = "it stopped reporting"
        if status.health.swept:
            gone = [name for name in glance.faults if name not in faults or name in users]
            self._end_faults(glance, gone + [name for name in glance.excused if name not in faults], now)
        for name in [name for name in faults if name not in glance.faults and name not in glance.excused]:
            row = (node.name, name, printable(faults[name]), self._clock.date())
            sql = "INSERT INTO faults (node, name, message, began) VALUES (?, ?, ?, ?)"
            glance.excused[name] = self._store.execute(sql, row).lastrowid or 0
        # What happens to a drained node is an operator's doing, as likely as not.
        begun = [] if node.drained else [name for name in glance.excused if name in faults and name not in users]
        if begun and not glance.faults:
            self._count_watch(glance, now)
            signs = glance.signs.recent(now)
            for what in ("faults", *(f"fault {name}" for name in begun)):
                self.tallies.count(what, 1, signs)
        for name in begun:
            glance.faults[name] = glance.excused.pop(name)
            self._store.execute("UPDATE faults SET counted = ? WHERE id = ?", (self._clock.date(), glance.faults[name]))
            self.faults_begun += 1

    def _end_faults(self, glance: Glance, names: list[str], now: float) -> None:
        for name in names:
            if name in glance.faults:
                glance.watched = now
            row = (glance.faults if name in glance.faults else glance.excused).pop(name)
            since = "CASE WHEN counted > began THEN counted ELSE began END"
            sql = f"UPDATE faults SET ended = CASE WHEN ?1 > {since} THEN ?1 ELSE {since} END WHERE id = ?2"
            self._store.execute(sql, (self._clock.date(), row))

    def measure(self, node: Node) -> None:
        """Take in the fresh results of the node's checks."""
        glance, status, now = self.glances.get(node.name), node.record.status, self._clock.now()
        if glance is None or status is None:
            return
        # A sign that comes together with a fault did not come before it.
        self._follow_faults(node, glance, now)
        self._count_watch(glance, now)
        glance.gauges = read_gauges(result.measurements for result in node.checks)
        glance.warnings = [indexable(each.name) for each in node.checks if each.status == "warn"]
        unknown = (printable(each.name) for each in node.checks if each.status == "unknown")
        glance.unknown = {name: glance.unknown.get(name, now) for name in unknown}
        if node.checks:
            self._swept[node.name] = self._clock.date(), node.checks
        glance.signs.see(glance.warnings, glance.gauges, status.capacity.slots, now, _gap(glance.measured, now))
        glance.measured = now
        self.readings.add(node.name, glance.gauges, self._clock.date())

    def _count_watch(self, glance: Glance, now: float) -> None:
        """A rate of faults is per hour in which one could have been counted."""
        if not glance.faults and glance.counted_as != "drained":
            self.tallies.add("watched", _gap(glance.watched, now), glance.signs.recent(now))
        glance.watched = now

    def _count_states(self, now: float) -> None:
        seconds, self._counted_at = _gap(self._counted_at, now), now
        for state, nodes in self._counted.items():
            if state and nodes:
                self.tallies.add(state, nodes * seconds)

    def count_attempt(self, job: Job, ending: Ending, ended: float) -> None:
        """Count each attempt that goes into a job's history, on the day on which it ended."""
        now = self._clock.now()
        glances = filter(None, map(self.glances.get, job.attempt.parts))
        signs = {sign for glance in glances for sign in glance.signs.recent(now)}
        self.tallies.count("attempts", 1, signs, ended)
        if ending.failed:
            self.tallies.count("failed", 1, signs, ended)
        self.use.count(job, ending, ended)

    def tick(self) -> None:
        if self._clock.now() >= self._next_flush:
            self._next_flush = self._clock.now() + FLUSH_EVERY
            self._write_sweeps()
            self.readings.expire(self._clock.cutoff(0))
        if self._clock.now() >= self._next_count:
            self._next_count = self._clock.now() + COUNT_EVERY
            self.flush()

    def expire(self, before: float) -> None:
        self.flush()
        self.tallies.expire(before)
        self.use.expire(before)
        self._store.execute("DELETE FROM faults WHERE ended < ?", (before,))


def _gap(then: float, now: float) -> float:
    return min(max(now - then, 0), LONGEST_GAP) if then else 0
