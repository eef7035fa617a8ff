"""Notices a node that lacks hardware which its peers have. That may be meant, so it is told, and gates nothing."""

import re
import statistics
from collections.abc import Collection, Hashable

from ....plugins.module_utils.checks.kinds.hardware import MEMORY_SLACK
from ....plugins.module_utils.units import format_size
from ...common.messages.maintenance import Hardware
from ..events.log import Events
from ..store.store import Store
from .records import Node

FEWEST = 3


def usual(group: Collection[Hardware]) -> Hardware:
    """What more than half of the group have at least."""
    names = ("threads", "memory", "gpus") if len(group) >= FEWEST else ()
    return Hardware("", *(statistics.median_low(getattr(each, name) for each in group) for name in names))


def shortfall(has: Hardware, peers: Hardware) -> str:
    """What a node lacks, in words."""
    counts = ((has.threads, peers.threads, "threads"), (has.gpus, peers.gpus, "GPUs"))
    lacks = [f"{own} {what} where most of its peers have {theirs}" for own, theirs, what in counts if own < theirs]
    if has.memory < peers.memory * (1 - MEMORY_SLACK):
        lacks.append(f"{format_size(has.memory)} of memory where most of its peers have {format_size(peers.memory)}")
    return f"it has {', and '.join(lacks)}" if lacks else ""


class Peers:
    """Peers are of one model, have the same labels, and have names that differ only in their numbers."""

    def __init__(self, store: Store, events: Events) -> None:
        self._events = events
        self.shortfalls = store.saved("shortfalls", str)
        """By node, as last told."""
        self._groups: dict[Hashable, dict[Node, Hardware]] = {}
        self._group_of: dict[Node, Hashable] = {}
        self._changed: set[Hashable] = set()
        self._untold: set[Node] = set()

    def follow(self, node: Node) -> None:
        status, has = node.record.status, node.extras.hardware if node.compute else None
        labels = frozenset(status.capacity.labels if status else ())
        key, before = has and (has.model, labels, re.sub(r"\d+", "", node.name)), self._group_of.get(node)
        if key == before and node not in self._untold and (not key or self._groups[key][node] == has):
            return
        if before:
            del self._groups[before][node], self._group_of[node]
            self._changed.add(before)
        if key and has:
            self._groups.setdefault(key, {})[node], self._group_of[node] = has, key
            self._changed.add(key)
        else:
            self.shortfalls.pop(node.name, None)

    def tick(self) -> None:
        """Compare the groups that have changed. A drained node is told of once it is back."""
        while self._changed:
            group = self._groups[self._changed.pop()]
            peers = usual(group.values())
            for node, has in group.items():
                self._untold.discard(node)
                if not (lacks := shortfall(has, peers)):
                    self.shortfalls.pop(node.name, None)
                elif node.drained:
                    self._untold.add(node)
                else:
                    if node.name not in self.shortfalls:
                        self._events.add(
                            "alert", f"{lacks}; if that is meant, give it a label of its own", node=node.name
                        )
                    self.shortfalls[node.name] = lacks
