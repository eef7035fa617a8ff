"""The routes over which agents ask for work and report."""

from __future__ import annotations

import asyncio
import base64
import binascii
import time
from dataclasses import dataclass, field

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.limits import MAX_OUTPUT
from ....plugins.module_utils.messages import Message
from ...common.messages.agent import Event, Orders, Output, Poll, Report
from ..api import Call, route
from ..cluster import Cluster
from ..nodes import Node


@dataclass
class Vouch(Message):
    """A login host's word on who is calling."""

    user: str = field(metadata={"min_length": 1, "max_length": 256})
    uid: int = field(metadata={"ge": 0, "lt": 2**32})
    operator: bool = False


@dataclass
class Alive(Message):
    """A supervisor's word that its node is up, though the agent is not heard."""

    boot_id: str


@route("POST", "/v1/agent/poll", "host")
async def poll(call: Call, body: Poll) -> Orders:
    """Wait for new orders."""
    cluster, node = call.cluster, call.node
    nodes, attempts = cluster.nodes, cluster.jobs.attempts
    interval = _hear(cluster, node)
    if body.session != node.session:
        return Orders("", interval, needs_status=True)
    if node.record.agent_away and not node.leaving:
        node.record.agent_away = ""
        nodes.changed(node)
    nodes.set_polling(node, True)
    known = set(body.known)
    attempts.claim(node, known)
    if body.version == nodes.version(node):
        mine = node.last_poll = object()
        try:
            await nodes.polls.wait(node.name, min(interval, body.wait))
        except asyncio.CancelledError:
            if node.last_poll is mine:
                nodes.set_polling(node, False)
            raise
        if body.session != node.session:
            return Orders("", interval, needs_status=True)
    notices = nodes.notices | node.notices
    return Orders(
        nodes.version(node), interval, attempts.orders(node, known), notices, attempts.superseded(node, known)
    )


@route("POST", "/v1/agent/report", "host")
async def report(call: Call, body: Report) -> dict[str, bool]:
    """Say what has changed on a host. The first report of a session carries the host's status."""
    cluster, node = call.cluster, call.node
    if body.session != node.session:
        if body.status is None:
            return {"accepted": False}
        node.session, node.sequence, node.leaving = body.session, -1, False
        cluster.nodes.wake(node)
    if body.sequence <= node.sequence:
        return {"accepted": False}
    pieces = [(piece, _decode(piece)) for piece in body.outputs]
    node.sequence = body.sequence
    _hear(cluster, node)
    if body.status:
        cluster.nodes.take_status(node, body.status)
    for piece, data in pieces:
        if cluster.jobs.attempts.current(node, piece.job, piece.attempt):
            _keep_output(cluster, piece, data)
    for event in body.events:
        _keep_event(cluster, node, event)
    for status in body.attempts:
        cluster.jobs.attempts.hear(node, status)
    if body.boot_id != node.record.boot_id:
        rebooted, node.record.boot_id = bool(node.record.boot_id), body.boot_id
        cluster.nodes.changed(node)
        if rebooted:
            cluster.events.add("booted", "it has booted again", node=node.name)
            cluster.jobs.attempts.write_off(node, "it rebooted", {status.job for status in body.attempts})
    if body.leaving:
        node.leaving, node.record.agent_away = True, "its agent was stopped"
        cluster.nodes.changed(node)
    return {"accepted": True}


@route("POST", "/v1/agent/alive", "compute")
async def alive(call: Call, body: Alive) -> None:
    """Keep a node's jobs from being given up while its agent is away."""
    cluster, node = call.cluster, call.node
    if body.boot_id != node.record.boot_id:
        return
    _hear(cluster, node, agent=False)
    if not node.record.agent_away and (not node.polling or cluster.liveness.agent_is_overdue(node)):
        node.record.agent_away = "its agent is not running; its jobs go on"
        cluster.nodes.changed(node)


@route("POST", "/v1/agent/vouch", "login")
async def vouch(call: Call, body: Vouch) -> str:
    """Get a short-lived ticket for a user who is logged in on the calling host."""
    return call.cluster.credentials.ticket(call.caller.name, body.user, body.uid, body.operator)


def _hear(cluster: Cluster, node: Node, agent: bool = True) -> float:
    return cluster.liveness.hear(node, closely=any(job.spec.checkpoint for job in cluster.jobs.on(node)), agent=agent)


def _decode(piece: Output) -> bytes:
    try:
        return base64.b64decode(piece.base64, validate=True)
    except (binascii.Error, ValueError):
        raise Refused(400, f"the output of job {piece.job} is not base64") from None


def _keep_output(cluster: Cluster, piece: Output, data: bytes) -> None:
    """Keep what goes past the end of what is stored, so that a piece may be sent twice."""
    row = cluster.store.one(
        "SELECT offset + length(data) AS size FROM output WHERE job = ? AND attempt = ? ORDER BY offset DESC LIMIT 1",
        (piece.job, piece.attempt),
    )
    start = max(row["size"] if row else 0, piece.offset)
    if (fresh := data[start - piece.offset :]) and start <= MAX_OUTPUT:
        cluster.store.execute("INSERT INTO output VALUES (?, ?, ?, ?)", (piece.job, piece.attempt, start, fresh))
        cluster.jobs.waiters.wake(piece.job)


def _keep_event(cluster: Cluster, node: Node, event: Event) -> None:
    """A node may tie an event only to a job that it has run."""
    sql = (
        "SELECT user FROM jobs WHERE id = ?1 AND (?3 OR EXISTS"
        " (SELECT 1 FROM attempts, json_each(attempts.nodes) WHERE job = ?1 AND value = ?2))"
    )
    here = (
        any(job.id == event.job for job in cluster.jobs.on(node))
        or "storage" in cluster.credentials.hosts[node.name].duties
    )
    owner = cluster.store.one(sql, (event.job, node.name, here)) if event.job else None
    user = owner["user"] if owner else ("@operators" if event.job else None)
    job = event.job if owner else None
    cluster.events.add(
        event.kind, event.message, node=node.name, job=job, user=user, key=event.key, when=min(event.time, time.time())
    )
