"""What the checks measured: each node's latest windows."""

import json
from dataclasses import dataclass
from typing import Any

from ....plugins.module_utils.records import to_json
from ...common.messages.measurements import MAX_WINDOWS, Series, Window
from ..nodes.records import Node
from ..store.store import Store
from .recorder import Recorder


@dataclass
class Measurements:
    """The latest windows as they came, which also tells a repeated upload from a new one."""

    store: Store
    recorder: Recorder

    def take(self, node: Node, window: Window, now: float) -> None:
        """Keep a window, unless it is here already."""
        rows = [[each.check, each.name, each.min, each.mean, each.max] for each in window.series]
        row = (node.name, window.key, now - window.age, window.seconds, to_json(rows))
        if self.store.execute("INSERT INTO measurements VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", row).rowcount:
            self.store.execute(
                "DELETE FROM measurements WHERE rowid IN"
                " (SELECT rowid FROM measurements WHERE node = ? ORDER BY rowid DESC LIMIT 1000000 OFFSET ?)",
                (node.name, MAX_WINDOWS),
            )
            self.recorder.take_window(node, now - window.age, window.seconds, window.series)

    def of(self, node: Node) -> list[dict[str, Any]]:
        """Oldest first."""
        rows = self.store.query("SELECT * FROM measurements WHERE node = ? ORDER BY rowid", (node.name,))
        return [
            {"time": row["time"], "seconds": row["seconds"], "series": [Series(*s) for s in json.loads(row["series"])]}
            for row in rows
        ]

    def forget(self, node: Node) -> None:
        """Drop the windows of a node that has left the cluster."""
        self.store.execute("DELETE FROM measurements WHERE node = ?", (node.name,))
