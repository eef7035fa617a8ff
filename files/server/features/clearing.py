"""Passes on to a node that a held fault's cause is gone. The word is kept until the node has acted on it."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.ranges import fold
from ..api import Call, route
from ..cluster import Cluster
from ..nodes import Node
from .nodes import Selection


@dataclass
class FaultSelection(Selection):
    """`fault` is a fault's name, such as `kernel_log` or `mount:/home`."""

    fault: str = field(metadata={"min_length": 1, "max_length": 512})


class Clearing:
    """Each order has a token, which the node's status echoes, so that an old order never clears a new fault."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._orders: dict[str, dict[str, str]] = cluster.store.setting("clearing", {})
        for node in cluster.nodes:
            if node.name in self._orders:
                cluster.nodes.notify(node, "clear", self._orders[node.name])
        cluster.nodes.on_status.add(self._hear)
        cluster.nodes.on_removed.add(lambda node: self._set(node, {}))

    def clear(self, node: Node, fault: str) -> None:
        """Lift the hold. The fault goes when its check passes."""
        self._set(node, {**self._orders.get(node.name, {}), fault: secrets.token_hex(8)})

    def _hear(self, node: Node) -> None:
        if (orders := self._orders.get(node.name)) and node.record.status:
            done = node.record.status.extras.get("cleared")
            if isinstance(done, list):
                self._set(node, {fault: token for fault, token in orders.items() if token not in done})

    def _set(self, node: Node, orders: dict[str, str]) -> None:
        if orders != self._orders.get(node.name, {}):
            self._orders[node.name] = orders
            if not orders:
                del self._orders[node.name]
            self._cluster.store.set_setting("clearing", self._orders)
            self._cluster.nodes.notify(node, "clear", orders or None)


def setup(cluster: Cluster) -> None:
    """Take up the orders that were not carried out before the restart."""
    cluster.attach(Clearing(cluster))


def _faults(node: Node) -> list[str]:
    """Also those of a node that only observes."""
    return [fault.name for fault in node.record.status.health.faults] if node.record.status else []


@route("POST", "/v1/nodes/clear", "operator")
async def clear(call: Call, body: FaultSelection) -> dict[str, list[str]]:
    """Say that the cause of a fault is gone. Each node returns once that check and its test job pass."""
    named = call.cluster.nodes.named(body.nodes)
    chosen = [node for node in named if body.fault in _faults(node)]
    if not chosen:
        present = sorted({fault for node in named for fault in _faults(node)})
        others = f"the faults there are {', '.join(present)}" if present else "there is no fault there at all"
        raise Refused(404, f"no fault {body.fault!r} on {fold(node.name for node in named)[:200]}; {others[:500]}")
    for node in chosen:
        call.cluster.events.add("clear", f"{call.caller.name} cleared {body.fault}", node=node.name)
        call.cluster.part(Clearing).clear(node, body.fault)
    return {"changed": [node.name for node in chosen]}
