"""Takes in what the checks measured, and keeps each node's latest windows."""

from __future__ import annotations

import json
import time
from typing import Any

from ....plugins.module_utils.records import to_json
from ...common.messages.measurements import MAX_WINDOWS, Series, Upload, Window
from ..api import Call, route
from ..cluster import Cluster
from ..nodes import Node
from ..signals import Listeners
from ..store import Store


class Measurements:
    """The latest windows as they came, which also tells a repeated upload from a new one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.on_window: Listeners[[Node, float, float, list[Series]]] = Listeners()
        """Once for each window: its end by the server's clock, its length in seconds, and its series."""

    def take(self, node: Node, window: Window, now: float) -> None:
        """Keep a window, unless it is here already."""
        rows = [[each.check, each.name, each.min, each.mean, each.max] for each in window.series]
        row = (node.name, window.key, now - window.age, window.seconds, to_json(rows))
        if self._store.execute("INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?, ?)", row).rowcount:
            self._store.execute(
                "DELETE FROM measurements WHERE rowid IN"
                " (SELECT rowid FROM measurements WHERE node = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (node.name, MAX_WINDOWS),
            )
            self.on_window(node, now - window.age, window.seconds, window.series)

    def of(self, node: Node) -> list[dict[str, Any]]:
        """Oldest first."""
        rows = self._store.query("SELECT * FROM measurements WHERE node = ? ORDER BY rowid", (node.name,))
        return [
            {"time": row["time"], "seconds": row["seconds"], "series": [Series(*s) for s in json.loads(row["series"])]}
            for row in rows
        ]

    def forget(self, node: Node) -> None:
        """The node has left the cluster."""
        self._store.execute("DELETE FROM measurements WHERE node = ?", (node.name,))


def setup(cluster: Cluster) -> None:
    """Get ready for uploads."""
    cluster.attach(measurements := Measurements(cluster.store))
    cluster.nodes.on_removed.add(measurements.forget)


@route("POST", "/v1/agent/measurements", "compute")
async def upload(call: Call, body: Upload) -> dict[str, float]:
    """Upload windows of measurements. The answer has the server's time, for the clock check."""
    now = time.time()
    for window in body.windows:
        call.cluster.part(Measurements).take(call.node, window, now)
    return {"time": now}


@route("GET", "/v1/nodes/{name}/measurements", "user")
async def latest(call: Call) -> list[dict[str, Any]]:
    """List a node's latest windows, each with the minimum, mean and maximum of every measurement."""
    return call.cluster.part(Measurements).of(call.cluster.nodes.one(call["name"]))
