"""Follows the nodes and jobs, and writes their history."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.text import printable
from ...common.ladders import DOWN
from ...common.messages.measurements import Series
from ..clock import Clock
from ..jobs.records import Attempt, Ending
from ..nodes.records import Node, State
from ..nodes.table import Nodes
from ..store.store import Store
from .gauges import Gauges, read_gauges, worst_gauges
from .readings import Readings
from .signs import Signs
from .tallies import Tallies

FLUSH_EVERY = 2
LONGEST_GAP = 300
"""Of a longer wait for a status or a tick, the rest was not watched and counts for nothing."""


@dataclass(slots=True)
class Glance:
    """A node as last seen, digested once for the pages, metrics and tallies that look at all nodes."""

    state: State = "down"
    counted_as: State | None = None
    """For availability. A drained node that is switched off is still drained, and one that never reported is none."""
    gauges: Gauges = field(default_factory=Gauges)
    warnings: list[str] = field(default_factory=list)
    faults: dict[str, int] = field(default_factory=dict)
    """Their rows, by name."""
    signs: Signs = field(default_factory=Signs)
    measured: float = 0
    watched: float = 0
    """Up to when its time without a fault has been tallied."""


class Recorder:
    """Faults are written at once. Readings and tallies wait a moment, so that many share one commit."""

    def __init__(self, store: Store, clock: Clock, nodes: Nodes, readings: Readings, tallies: Tallies) -> None:
        self._store, self._clock, self.readings, self.tallies = store, clock, readings, tallies
        self.glances: dict[str, Glance] = {}
        self.faults_begun = 0
        """Since the server started."""
        self._counted: Counter[State | None] = Counter()
        self._counted_at, self._next_flush = clock.now(), 0.0
        for row in self._store.query("SELECT id, node, name FROM faults WHERE ended IS NULL"):
            self._glance(row["node"]).faults[row["name"]] = row["id"]
        for name in self.glances.keys() - nodes.hosts.keys():
            self._forget(name)

    def flush(self) -> None:
        """Write all that waits."""
        self._count_states(self._clock.now())
        self.readings.flush()
        self.tallies.flush()

    def take_window(self, node: Node, ended: float, seconds: float, series: list[Series]) -> None:
        """It has the peaks between two statuses, and what was measured while the server was away."""
        if 0 < ended < self._clock.date() + LONGEST_GAP:
            self.readings.add(node.name, worst_gauges(series), ended, seconds)

    def faults_of(self, node: str, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        return list(
            map(dict, self._store.query("SELECT * FROM faults WHERE node = ? ORDER BY id DESC LIMIT ?", (node, limit)))
        )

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
            self._end_faults(glance, list(glance.faults), now)

    def follow(self, node: Node) -> None:
        if not node.compute:
            self._forget(node.name)
            return
        glance, record, now = self._glance(node.name), node.record, self._clock.now()
        glance.state = "drained" if record.maintenance else node.state
        counted_as = None if record.status is None else "drained" if node.drained else glance.state
        if counted_as != glance.counted_as:
            self._count_states(now)
            self._counted[glance.counted_as] -= 1
            self._counted[counted_as] += 1
            glance.counted_as = counted_as
        if record.silent or record.agent_away:
            glance.gauges, glance.warnings = Gauges(), []
        self._follow_faults(node, glance, now)

    def _follow_faults(self, node: Node, glance: Glance, now: float) -> None:
        status = node.record.status
        if status is None:
            return
        faults = {printable(fault.name): fault.message for fault in status.health.faults if not fault.users_doing}
        if node.lost:
            faults[DOWN] = "it stopped reporting"
        # What happens to a drained node is an operator's doing, as likely as not.
        begun = [] if node.drained else [name for name in faults if name not in glance.faults]
        if begun and not glance.faults:
            self._count_watch(glance, now)
            signs = glance.signs.recent(now)
            for what in ("faults", *(f"fault {name}" for name in begun)):
                self.tallies.add(what, 1, signs)
        for name in begun:
            row = (node.name, name, printable(faults[name]), self._clock.date())
            glance.faults[name] = (
                self._store.execute("INSERT INTO faults VALUES (NULL, ?, ?, ?, ?, NULL)", row).lastrowid or 0
            )
            self.faults_begun += 1
        if status.health.swept:
            self._end_faults(glance, [name for name in glance.faults if name not in faults], now)

    def _end_faults(self, glance: Glance, names: list[str], now: float) -> None:
        for name in names:
            self._store.execute(
                "UPDATE faults SET ended = max(began, ?) WHERE id = ?", (self._clock.date(), glance.faults.pop(name))
            )
            glance.watched = now

    def measure(self, node: Node) -> None:
        """Take in the fresh results of the node's checks."""
        glance, status, now = self.glances.get(node.name), node.record.status, self._clock.now()
        if glance is None or status is None:
            return
        self._count_watch(glance, now)
        glance.gauges = read_gauges(result.measurements for result in node.checks)
        glance.warnings = [printable(each.name) for each in node.checks if each.status == "warn"]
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

    def count_attempt(self, attempt: Attempt, ending: Ending) -> None:
        if ending.outcome not in ("exited", "lost", "timeout"):
            return
        now = self._clock.now()
        glances = filter(None, map(self.glances.get, attempt.parts))
        signs = {sign for glance in glances for sign in glance.signs.recent(now)}
        self.tallies.add("attempts", 1, signs)
        if ending.outcome == "lost" or (ending.outcome == "exited" and ending.exit_code):
            self.tallies.add("failed", 1, signs)
        self._store.defer("tallies", None, self.tallies.flush)

    def tick(self) -> None:
        if self._clock.now() >= self._next_flush:
            self._next_flush = self._clock.now() + FLUSH_EVERY
            self.readings.flush()
            self.readings.expire(self._clock.cutoff(0))

    def expire(self, before: float) -> None:
        self.flush()
        self.tallies.expire(before)
        self._store.execute("DELETE FROM faults WHERE began < ?1 AND ended < ?1", (before,))


def _gap(then: float, now: float) -> float:
    return min(max(now - then, 0), LONGEST_GAP) if then else 0
