"""Decides when a node is down, and when so many are in trouble that automation must stand still."""

from __future__ import annotations

import time
from collections.abc import Collection

from ...plugins.module_utils.ranges import fold
from .config import Heartbeat
from .events import Events
from .nodes import Node, Nodes
from .signals import Listeners
from .store import Store

STORM_WINDOW = 300
WITNESSES = 5
MAX_SLOWDOWN = 4


def storm_members(troubled_since: dict[str, float], total: int, members: Collection[str], now: float) -> set[str]:
    """The nodes of a storm: two or more, and over a third of all, that fell silent or sick together and still are."""
    together = {name for name, since in troubled_since.items() if name in members or now - since < STORM_WINDOW}
    return together if len(together) >= 2 and len(together) * 3 > total else set()


class Liveness:
    """Keeps the nodes' deadlines, on the monotonic clock. The server's own delays never count against a node."""

    def __init__(self, heartbeat: Heartbeat, nodes: Nodes, events: Events, store: Store) -> None:
        self._heartbeat, self._nodes, self._events, self._store = heartbeat, nodes, events, store
        self.storm: set[str] = set(store.setting("storm", []))
        """While it has members, fencing, migration and recovery pause."""
        self.on_storm: Listeners[[]] = Listeners()
        self._slowdown = 1.0
        self._last_heard = self._last_roll_call = 0.0
        self._first_deadline = time.monotonic() + 3 * (heartbeat.interval + heartbeat.grace)
        self._troubled: dict[str, float] = {}
        nodes.on_change.add(self._note_trouble)
        nodes.on_removed.add(lambda node: self._troubled.pop(node.name, None))

    def hear(self, node: Node, *, closely: bool) -> float:
        """Note a sign of life, and return how long the node's poll may be held."""
        beat, now = self._heartbeat, time.monotonic()
        interval, grace = (beat.close_interval, beat.close_grace) if closely else (beat.interval, beat.grace)
        node.heard, node.last_seen = now, time.time()
        node.deadline = now + (interval + grace) * self._slowdown
        if node.compute:
            self._last_heard = now
        if node.record.silent or node.record.fenced:
            node.record.silent = node.record.fenced = False
            self._nodes.changed(node)
        return interval * self._slowdown

    def tick(self, now: float, lag: float) -> None:
        """`lag` is how late this tick comes, because the server was busy or stopped."""
        self._slowdown = min(MAX_SLOWDOWN, max(1, self._slowdown * (1.25 if lag > 0.5 else 0.9)))
        self._first_deadline += lag
        watched = [node for node in self._nodes.hosts.values() if node.record.status and not node.record.silent]
        for node in watched:
            node.deadline = node.deadline + lag if node.heard else self._first_deadline
        if due := [node for node in watched if node.deadline < now + 2]:
            self._judge(
                due, [node for node in watched if node.compute and node.polling and node.deadline >= now + 2], now
            )
        self._weigh_storm()

    def _judge(self, due: list[Node], others: list[Node], now: float) -> None:
        """Silence counts only while other nodes get through; else it may be the server that is cut off."""
        if now - self._last_roll_call > 1:
            self._last_roll_call = now
            for witness in sorted(others, key=lambda node: node.heard)[:WITNESSES]:
                self._nodes.wake(witness)
        if others and now - self._last_heard > 3:
            return
        late = [node for node in due if node.deadline < now]
        if len(late) < len(due) and not others:
            return
        for node in late:
            node.record.silent, node.polling = True, False
            if node.compute and not node.record.agent_away:
                self._troubled.setdefault(node.name, time.time())
        # The storm must be known before any listener acts on the first of its nodes.
        self._weigh_storm()
        for node in late:
            self._nodes.changed(node)

    def _note_trouble(self, node: Node) -> None:
        if node.compute and node.record.troubled_since:
            self._troubled[node.name] = node.record.troubled_since
        else:
            self._troubled.pop(node.name, None)

    def _weigh_storm(self) -> None:
        total = sum(1 for node in self._nodes if node.record.status) if len(self._troubled) > 1 else 0
        before, self.storm = self.storm, storm_members(self._troubled, total, self.storm, time.time())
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
