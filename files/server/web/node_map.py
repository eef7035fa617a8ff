"""The overview's map of a large cluster, as the little data from which the browser draws it."""

import itertools
import json
from dataclasses import dataclass

from ..history.recorder import Glance
from ..jobs.resources import Host
from ..nodes.records import Node

MOST_GROUPS = 12
MOST_NOTES = 300
_CODES = {"gated": "g", "drained": "r", "down": "x", "unheard": "u"}


@dataclass
class Group:
    """Nodes whose names differ only in their last number.

    A ready node's cell is i (idle), p (partly used), f (full) or w (with a warning); another's is its state's code.
    """

    title: str
    size: int
    names: str
    cells: str
    notes: str
    """JSON: the reasons of those that are not ready, by name."""


def groups(nodes: list[Node], glances: dict[str, Glance], hosts: dict[str, Host]) -> list[Group]:
    families = [(title, list(run)) for title, run in itertools.groupby(nodes, lambda n: n.name.rstrip("0123456789"))]
    shown = families if 1 < len(families) <= MOST_GROUPS else [("", nodes)]
    return [_group(title, family, glances, hosts) for title, family in shown]


def _group(title: str, nodes: list[Node], glances: dict[str, Glance], hosts: dict[str, Host]) -> Group:
    cells, notes = [], dict[str, str]()
    for node in nodes:
        glance, host = glances[node.name], hosts.get(node.name)
        if glance.shown != "ready" or glance.warnings or glance.unknown:
            cells.append(_CODES.get(glance.shown, "w"))
            if len(notes) < MOST_NOTES:
                notes[node.name] = (node.reason or glance.doubts)[:160]
        else:
            cells.append("i" if not host or not host.shares else "p" if host.free_slots > 0 else "f")
    return Group(title, len(nodes), " ".join(node.name for node in nodes), "".join(cells), json.dumps(notes))
