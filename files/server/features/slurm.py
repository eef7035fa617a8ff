"""Tells the agents of Slurm's nodes when an operator or a repair wants them closed."""

from __future__ import annotations

from ..cluster import Cluster
from ..nodes import Node, Nodes


def setup(cluster: Cluster) -> None:
    nodes = cluster.nodes
    nodes.on_change.add(lambda node: _tell(nodes, node))
    for node in nodes:
        _tell(nodes, node)


def _tell(nodes: Nodes, node: Node) -> None:
    record = node.record
    if record.status and record.status.capacity.scheduler == "slurm":
        drains = [f"drained by {record.drain.by}: {record.drain.reason}"] if record.drain else []
        notice = {"closed": "; ".join([*drains, *record.holds.values()])}
        if node.notices.get("slurm") != notice:
            nodes.notify(node, "slurm", notice)
