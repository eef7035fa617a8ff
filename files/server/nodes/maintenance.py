"""Begins and ends maintenance windows by the clock, and says which reservations Slurm needs for them."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import NAME
from ....plugins.module_utils.ranges import fold
from ....plugins.module_utils.records import to_json
from ...common.messages.maintenance import OURS, Reservation
from ..clock import Clock
from .records import Node, Window
from .table import Nodes

LOOKS_PER_SECOND = 10
"""How often all of Slurm's nodes together ask its controller for reservations."""
SHORTEST_LOOK = 10


@dataclass
class Maintenance:
    clock: Clock
    nodes: Nodes
    windows: dict[Node, list[Window]] = field(default_factory=dict)
    """Those that have not ended, the earliest first, of the nodes that have any."""
    _members: dict[Window, dict[Node, str]] = field(default_factory=dict)
    """The nodes of each window, with their names in Slurm if it needs a reservation there."""
    _reservations: dict[Window, Reservation] = field(default_factory=dict)
    _regrouped: set[Window] = field(default_factory=set)
    _phases: object = None

    def follow(self, node: Node) -> None:
        date = self.clock.date()
        if node.windows or node.record.maintenance:
            current = max((each for each in node.windows if each.start <= date < each.end), key=_end, default=None)
            self.nodes.update(node, maintenance=current, windows=[x for x in node.record.windows if date < x.end])
        windows = [each for each in node.windows if date < each.end] if node.compute else []
        for window in set(self.windows.pop(node, ())).difference(windows):
            self._set_member(window, node, None)
        if windows:
            self.windows[node] = windows
        for window in windows:
            ours = node.under_slurm and window in node.record.windows
            self._set_member(window, node, _name_in_slurm(node) if ours else "")

    def tick(self) -> None:
        """Have the nodes looked at again when a window begins or ends, or the wall clock has leapt."""
        date = self.clock.date()
        phases = round(date - self.clock.now()), {x: (x.start <= date) + (x.end <= date) for x in self._members}
        if phases != self._phases:
            self._phases = phases
            for node in self.windows:
                self.nodes.touch(node)

    def announce(self) -> None:
        """Wake the nodes whose reservations have changed."""
        while self._regrouped:
            for node, name in self._members.get(self._regrouped.pop(), {}).items():
                if name:
                    self.nodes.wake(node)

    def notice(self, node: Node) -> dict[str, Any]:
        """What an agent under Slurm is told."""
        windows = [each for each in self.windows.get(node, ()) if self._members[each][node]]
        look_every = max(SHORTEST_LOOK, len(self.nodes.hosts) // LOOKS_PER_SECOND)
        return {"reservations": list(map(self._reservation, windows)), "look_every": look_every}

    def _set_member(self, window: Window, node: Node, name: str | None) -> None:
        members = self._members.setdefault(window, {})
        if (members.get(node) or "") != (name or ""):
            self._reservations.pop(window, None)
            self._regrouped.add(window)
            self.nodes.wake(node)
        if name is not None:
            members[node] = name
        elif members.pop(node, None) is not None and not members:
            del self._members[window]

    def _reservation(self, window: Window) -> Reservation:
        if window not in self._reservations:
            names = fold(sorted(filter(None, self._members[window].values())))
            digest = hashlib.sha256(to_json([window.start, window.end, names]).encode()).hexdigest()
            self._reservations[window] = Reservation(OURS + digest[:12], window.start, window.end, names)
        return self._reservations[window]


def _end(window: Window) -> float:
    return window.end


def _name_in_slurm(node: Node) -> str:
    """The node's own word, which other nodes put on a command line."""
    said = node.record.slurm.node if node.record.slurm else ""
    return said if re.fullmatch(NAME, said) else node.name
