"""Decides when so many nodes are in trouble that automation must stand still."""

from collections.abc import Collection

from ....plugins.module_utils.ranges import fold
from ..clock import Clock
from ..config import Heartbeat
from ..events.log import Events
from ..store.store import Store
from .records import Node
from .table import Nodes

WINDOW = 300


def storm_members(troubled_since: dict[str, float], total: int, members: Collection[str], now: float) -> set[str]:
    """The nodes of a storm: two or more, and over a third of all, that fell silent or sick together and still are."""
    together = {name for name, since in troubled_since.items() if name in members or now - since < WINDOW}
    return together if len(together) >= 2 and len(together) * 3 > total else set()


class Storm:
    """While it has members, fencing, migration and recovery pause."""

    def __init__(self, heartbeat: Heartbeat, store: Store, clock: Clock, events: Events, nodes: Nodes) -> None:
        self._grace, self._clock, self._events, self._nodes = heartbeat.interval + heartbeat.grace, clock, events, nodes
        self._members, self._calm_since = store.saved("storm", list[str]), store.saved("storm_calm_since", float)
        self._reported: set[str] = set()
        self._troubled: dict[str, float] = {}

    @property
    def members(self) -> list[str]:
        return self._members.get("", [])

    def follow(self, node: Node) -> None:
        counts = node.compute and node.record.status and not node.record.maintenance
        (self._reported.add if counts else self._reported.discard)(node.name)
        if node.compute and node.record.troubled_since:
            self._troubled[node.name] = node.record.troubled_since
        else:
            self._troubled.pop(node.name, None)

    def weigh(self) -> None:
        before, total, now = self.members, len(self._reported), self._clock.now()
        members = sorted(storm_members(self._troubled, total, set(before), now))
        silent = [node for node in map(self._nodes.hosts.get, before) if node and node.record.silent]
        # When a partition heals, the last nodes to come back must not be given up for being the last.
        if (
            silent
            and not members
            and now < max(self._calm_since.setdefault("", now), self._clock.started) + self._grace
        ):
            return
        self._calm_since.clear()
        self._members[""] = members
        if members and not before:
            trouble = f"{len(members)} of {total} nodes fell silent or sick together ({fold(members)[:500]})"
            self._events.add("storm", f"{trouble}; fencing, migration and recovery are paused")
        elif before and not members:
            self._events.add("storm_over", "enough nodes have recovered; fencing, migration and recovery go on")
            for node in self._nodes:
                if node.record.silent:
                    self._nodes.touch(node)
