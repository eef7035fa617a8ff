"""Decides when a node is down, and when so many are in trouble that automation must stand still."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Collection

from ...plugins.module_utils.ranges import fold
from .config import Heartbeat
from .events import Events
from .nodes import Node, Nodes
from .signals import Listeners
from .store import Store

STORM_WINDOW = 300
ROLL_CALL = 2
"""This long before a node's deadline, a few others are asked to show that they get through."""
WITNESSES = 5
MAX_SLOWDOWN = 4


def storm_members(troubled_since: dict[str, float], total: int, members: Collection[str], now: float) -> set[str]:
    """The nodes of a storm: two or more, and over a third of all, that fell silent or sick together and still are."""
    together = {name for name, since in troubled_since.items() if name in members or now - since < STORM_WINDOW}
    return together if len(together) >= 2 and len(together) * 3 > total else set()


class Liveness:
    """Keeps the nodes' deadlines on a clock that stands still while the server is stalled, so no node pays for that."""

    def __init__(self, heartbeat: Heartbeat, nodes: Nodes, events: Events, store: Store) -> None:
        self._heartbeat, self._nodes, self._events, self._store = heartbeat, nodes, events, store
        self.storm: set[str] = set(store.setting("storm", []))
        """While it has members, fencing, migration and recovery pause."""
        self.on_storm: Listeners[[]] = Listeners()
        self._slowdown, self._stalled = 1.0, 0.0
        self._next_tick = math.inf
        self._last_heard = self._last_roll_call = 0.0
        self._stormy_at = self._now()
        self._deadlines: dict[str, float] = {}
        self._agent_deadlines: dict[str, float] = {}
        self._reported: set[str] = set()
        self._troubled: dict[str, float] = {}
        nodes.on_change.add(self._follow)
        nodes.on_removed.add(self._forget)

    def hear(self, node: Node, *, closely: bool, agent: bool = True) -> float:
        """Note a sign of life, from the agent or a supervisor, and return how long the node's poll may be held."""
        beat, now = self._heartbeat, self._now()
        interval, grace = (beat.close_interval, beat.close_grace) if closely else (beat.interval, beat.grace)
        node.last_seen = time.time()
        self._deadlines[node.name] = now + (interval + grace) * self._slowdown
        if agent:
            self._agent_deadlines[node.name] = self._deadlines[node.name]
        if node.compute:
            self._last_heard = now
        if node.record.silent or node.record.fenced:
            node.record.silent = node.record.fenced = False
            self._nodes.changed(node)
        return interval * self._slowdown

    def agent_is_overdue(self, node: Node) -> bool:
        """Whether the node would be silent but for its supervisors."""
        return self._now() > self._agent_deadlines.get(node.name, 0)

    def tick(self, next_in: float) -> None:
        """Mark the nodes that are down. The next tick is due in `next_in` seconds."""
        lag = max(0, time.monotonic() - self._next_tick)
        self._stalled, self._next_tick = self._stalled + lag, time.monotonic() + next_in
        self._slowdown = min(MAX_SLOWDOWN, max(1, self._slowdown * (1.25 if lag > 0.5 else 0.9)))
        now = self._now()
        if min(self._deadlines.values(), default=math.inf) < now + ROLL_CALL:
            self._judge(now)
        self._weigh_storm()

    def _now(self) -> float:
        return min(time.monotonic(), self._next_tick) - self._stalled

    def _judge(self, now: float) -> None:
        """Silence counts only while other nodes get through; else it may be the server that is cut off."""
        hosts = self._nodes.hosts
        due = {name: deadline for name, deadline in self._deadlines.items() if deadline < now + ROLL_CALL}
        others = (node for node in self._nodes if node.polling and node.name not in due)
        witnesses = list(itertools.islice(others, WITNESSES))
        if now - self._last_roll_call > 1:
            self._last_roll_call = now
            for witness in witnesses:
                self._nodes.wake(witness)
        late = [hosts[name] for name, deadline in due.items() if deadline < now]
        if now - self._last_heard > ROLL_CALL + 1 if witnesses else len(late) < len(due):
            return
        for node in late:
            del self._deadlines[node.name]
            node.record.silent, node.polling = True, False
            if node.compute and not node.record.agent_away:
                self._troubled.setdefault(node.name, time.time())
        # The storm must be known before any listener acts on the first of its nodes.
        self._weigh_storm()
        for node in late:
            self._nodes.changed(node)

    def _follow(self, node: Node) -> None:
        record, beat = node.record, self._heartbeat
        if record.status and not record.silent:
            # After a restart of the server, all nodes come back at once and need longer.
            self._deadlines.setdefault(node.name, self._now() + 3 * (beat.interval + beat.grace))
        if node.compute and record.status:
            self._reported.add(node.name)
        if node.compute and record.troubled_since:
            self._troubled[node.name] = record.troubled_since
        else:
            self._troubled.pop(node.name, None)

    def _forget(self, node: Node) -> None:
        self._reported.discard(node.name)
        for table in (self._deadlines, self._agent_deadlines, self._troubled):
            table.pop(node.name, None)

    def _weigh_storm(self) -> None:
        total = len(self._reported)
        before, members = self.storm, storm_members(self._troubled, total, self.storm, time.time())
        hosts, beat = self._nodes.hosts, self._heartbeat
        if members:
            self._stormy_at = self._now()
        elif any(name in hosts and hosts[name].record.silent for name in before):
            # When a partition heals, the last nodes to come back must not be given up for being the last.
            members = before if self._now() < self._stormy_at + beat.interval + beat.grace else members
        self.storm = members
        if before != self.storm:
            self._store.set_setting("storm", sorted(self.storm))
        if self.storm and not before:
            names = fold(sorted(self.storm))[:500]
            self._events.add(
                "storm",
                f"{len(self.storm)} of {total} nodes fell silent or sick together ({names});"
                " fencing, migration and recovery are paused",
            )
            self.on_storm()
        elif before and not self.storm:
            self._events.add("storm_over", "enough nodes have recovered; fencing, migration and recovery go on")
            self.on_storm()
