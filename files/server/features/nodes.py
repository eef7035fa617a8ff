"""The routes for nodes."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..cluster import Cluster
from ..nodes import Drain, Node, State


@dataclass
class Listing(Message):
    """`nodes` is a pattern such as `n[1-4]`."""

    nodes: str | None = field(default=None, metadata={"max_length": 65536})
    state: State | None = None


@dataclass
class Selection(Message):
    """`nodes` is a pattern such as `n[1-4]`."""

    nodes: str = field(metadata={"max_length": 1 << 20})


@dataclass
class Draining(Selection):
    """The reason is shown to all users."""

    reason: str = field(metadata={"pattern": r"\S", "max_length": 1000})


def summary(cluster: Cluster, node: Node) -> dict[str, Any]:
    """What a listing shows."""
    status, host = node.record.status, cluster.jobs.scheduler.hosts.get(node.name)
    slots = status.capacity.slots if status else 0
    return {
        "name": node.name,
        "state": node.state,
        "reason": node.reason,
        "faults": [fault.name for fault in node.faults],
        "drain": node.record.drain,
        "slots": slots,
        "slots_used": slots - host.free_slots if host else 0,
        "jobs": list(cluster.jobs.attempts.by_node.get(node.name, ())),
        "labels": status.capacity.labels if status else [],
        "scheduler": status.capacity.scheduler if status else None,
        "last_seen": node.last_seen,
    }


@route("GET", "/v1/nodes", "user", "runner")
async def list_nodes(call: Call, query: Listing) -> list[dict[str, Any]]:
    """List the compute nodes."""
    nodes = call.cluster.nodes.named(query.nodes) if query.nodes else call.cluster.nodes
    return [summary(call.cluster, node) for node in nodes if query.state in (None, node.state)]


@route("GET", "/v1/nodes/{name}", "user", "runner")
async def show(call: Call) -> dict[str, Any]:
    """Show one node with its checks."""
    node = call.cluster.nodes.one(call["name"])
    record, status = node.record, node.record.status
    return summary(call.cluster, node) | {
        "checks": status.health.results if status else [],
        "fault_details": node.faults,
        "memory": status.capacity.memory if status else 0,
        "gpus": status.capacity.gpus if status else 0,
        "observing": bool(status and status.observing),
        "foreign_jobs": status.foreign_jobs if status else [],
        "holds": record.holds,
        "fenced": record.fenced,
        "boot_id": record.boot_id,
    }


@route("POST", "/v1/nodes/drain", "operator")
async def drain(call: Call, body: Draining) -> dict[str, list[str]]:
    """Keep new jobs off nodes. Their running jobs go on."""
    nodes = call.cluster.nodes
    changed = [
        node for node in nodes.named(body.nodes) if not node.record.drain or node.record.drain.reason != body.reason
    ]
    for node in changed:
        call.cluster.events.add("drain", f"{call.caller.name} drained it: {body.reason}", node=node.name)
        nodes.drain(node, Drain(body.reason, call.caller.name, time.time()))
    return {"changed": [node.name for node in changed]}


@route("POST", "/v1/nodes/resume", "operator")
async def resume(call: Call, body: Selection) -> dict[str, Any]:
    """Lift a drain. A node that has a fault stays gated."""
    chosen = call.cluster.nodes.named(body.nodes)
    changed = [node for node in chosen if node.record.drain]
    for node in changed:
        call.cluster.events.add("resume", f"{call.caller.name} lifted its drain", node=node.name)
        call.cluster.nodes.drain(node, None)
    not_ready = {node.name: node.reason for node in chosen if node.state != "ready"}
    return {"changed": [node.name for node in changed], "not_ready": not_ready}


@route("POST", "/v1/nodes/fence", "operator")
async def fence(call: Call, body: Selection) -> dict[str, list[str]]:
    """Vouch that nothing runs on nodes that are down, so that their jobs may start elsewhere."""
    chosen = call.cluster.nodes.named(body.nodes)
    for node in chosen:
        if node.polling and node.state != "down":
            raise Refused(409, f"{node.name} is still reporting, so its jobs are running; drain it, or cancel them")
    changed = [node for node in chosen if not node.record.fenced]
    for node in changed:
        call.cluster.nodes.fence(node, f"{call.caller.name} says that nothing runs on it")
    return {"changed": [node.name for node in changed]}
