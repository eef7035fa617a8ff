"""The overview's map of a large cluster, as the little data from which the browser draws it."""

from __future__ import annotations

import itertools
import json
from dataclasses import dataclass

from ..cluster import Cluster
from ..history.recorder import Recorder

MOST_GROUPS = 12
MOST_NOTES = 300
_CODES = {"gated": "g", "drained": "r", "down": "x"}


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


def groups(cluster: Cluster) -> list[Group]:
    names = [node.name for node in cluster.nodes]
    families = [(title, list(run)) for title, run in itertools.groupby(names, lambda name: name.rstrip("0123456789"))]
    return [_group(cluster, *family) for family in (families if 1 < len(families) <= MOST_GROUPS else [("", names)])]


def _group(cluster: Cluster, title: str, names: list[str]) -> Group:
    glances, hosts = cluster.part(Recorder).glances, cluster.jobs.scheduler.hosts
    cells, notes = [], dict[str, str]()
    for name in names:
        glance, host = glances[name], hosts.get(name)
        if glance.state != "ready" or glance.warnings:
            cells.append(_CODES.get(glance.state, "w"))
            if len(notes) < MOST_NOTES:
                notes[name] = (cluster.nodes.hosts[name].reason or ", ".join(glance.warnings))[:160]
        else:
            cells.append("i" if not host or not host.shares else "p" if host.free_slots > 0 else "f")
    return Group(title, len(names), " ".join(names), "".join(cells), json.dumps(notes))
