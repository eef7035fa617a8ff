"""The routes over which agents ask for work and report."""

import asyncio
import base64
import binascii
from dataclasses import dataclass
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ...common.messages.agent import Event, Orders, Output, Poll, Report
from ..api import Call, route
from ..checkpoints.file_server import FileServer
from ..checkpoints.slurm_rescues import Rescues
from ..checkpoints.witnesses import Witnesses
from ..events.log import OPERATORS, Events
from ..history.recorder import Recorder
from ..jobs.attempts import Attempts
from ..jobs.orders import AttemptOrders
from ..jobs.output import Outputs
from ..jobs.table import Jobs
from .clearing import Clearing
from .liveness import Liveness
from .maintenance import Maintenance
from .probes import Probes
from .records import Node, Session
from .table import Nodes
from .tails import Tails


@dataclass
class Alive(Message):
    """A supervisor's word that its node is up, though the agent is not heard."""

    boot_id: str


@dataclass
class AgentRoutes:
    events: Events
    nodes: Nodes
    liveness: Liveness
    clearing: Clearing
    probes: Probes
    maintenance: Maintenance
    jobs: Jobs
    outputs: Outputs
    attempts: Attempts
    orders: AttemptOrders
    file_server: FileServer
    recorder: Recorder
    witnesses: Witnesses
    tails: Tails
    rescues: Rescues

    @route("POST", "/v1/agent/poll", "host")
    async def poll(self, call: Call, body: Poll) -> Orders:
        """Wait for new orders."""
        nodes, node = self.nodes, self.nodes.calling(call.caller)
        interval, session, known = self.liveness.hear(node), node.session, set(body.known)
        if body.session != session.id:
            return Orders("", interval, needs_status=True)
        if node.record.agent_away and not session.leaving:
            nodes.update(node, agent_away="")
        nodes.set_polling(node, True)
        self.attempts.claim(node, known)
        self.orders.account_for(node, known)
        if body.version == nodes.version(node):
            mine = session.last_poll = object()
            try:
                await nodes.polls.wait(node.name, min(interval, body.wait))
            except asyncio.CancelledError:
                if node.session.last_poll is mine:
                    nodes.set_polling(node, False)
                raise
            if node.session is not session:
                return Orders("", interval, needs_status=True)
        orders, superseded = self.orders.of(node, known), self.orders.superseded(node, known)
        return Orders(nodes.version(node), interval, orders, self._notices(node), superseded)

    @route("POST", "/v1/agent/report", "host")
    async def report(self, call: Call, body: Report) -> dict[str, object]:
        """Say what has changed on a host. The first report of a session carries the host's status.

        `cut` in the answer lists the attempts, as `JOB.ATTEMPT`, of which no more output need be sent.
        """
        nodes, node = self.nodes, self.nodes.calling(call.caller)
        known = body.session == node.session.id
        if body.sequence <= node.session.sequence if known else body.status is None:
            return {"accepted": False}
        pieces = [(piece, _decode(piece)) for piece in body.outputs]
        self.liveness.hear(node)
        if body.status:
            nodes.take_status(node, body.status)
            self.recorder.measure(node)
        if not known:
            node.session = Session(body.session)
            nodes.touch(node)
            nodes.wake(node)
        node.session.sequence = body.sequence
        for status in body.attempts:
            self.orders.adopt(node, status)
        cut = []
        for piece, data in pieces:
            if job := self.jobs.current(node.name, piece.job, piece.attempt):
                self.outputs.add(job, piece.offset, data)
                self.jobs.waiters.wake(piece.job)
                if self.outputs.is_cut(job):
                    cut.append(f"{piece.job}.{piece.attempt}")
        for event in body.events:
            self._keep_event(node, event)
        for status in body.attempts:
            self.attempts.hear(node, status)
        if body.boot_id != (before := node.record.boot_id):
            nodes.update(node, boot_id=body.boot_id)
            if before:
                self.events.add("booted", "it has booted again", node=node.name)
                self.attempts.write_off(node, "it rebooted", {status.job for status in body.attempts})
        if body.leaving:
            node.session.leaving = True
            nodes.update(node, agent_away="its agent was stopped")
        return {"accepted": True, "cut": cut} if cut else {"accepted": True}

    @route("POST", "/v1/agent/alive", "compute")
    async def alive(self, call: Call, body: Alive) -> None:
        """Keep a node's jobs from being given up while its agent is away."""
        node = self.nodes.calling(call.caller)
        if body.boot_id == node.record.boot_id:
            self.liveness.hear(node, agent=False)
            if not node.record.agent_away and (not node.session.polling or self.liveness.agent_is_overdue(node)):
                self.nodes.update(node, agent_away="its agent is not running; its jobs go on")

    def _notices(self, node: Node) -> dict[str, Any]:
        """What the agent's services are told."""
        notices: dict[str, Any] = {"test_jobs": self.probes.version}
        if node.name in self.clearing.orders:
            notices["clear"] = self.clearing.orders[node.name]
        if node.under_slurm:
            drains = [f"drained by {drain.by}: {drain.reason}"] if (drain := node.record.drain) else []
            notices["slurm"] = {
                "closed": "; ".join([*drains, *node.record.holds.values()]),
                **self.maintenance.notice(node),
                **self.rescues.notice(node),
            }
        if questions := self.witnesses.notice(node):
            notices["slurm_questions"] = questions
        if tails := self.tails.notice(node):
            notices["tails"] = tails
        if rescues := self.rescues.orders(node):
            notices["slurm_rescues"] = rescues
        if node is self.file_server.node:
            notices["storage"] = self.file_server.orders()
        return notices

    def _keep_event(self, node: Node, event: Event) -> None:
        """A node may tie an event only to a job that it has run."""
        job, user = None, None
        if event.job:
            here = any(each.id == event.job for each in self.jobs.on(node.name))
            if here or any(node.name in each["nodes"] for each in self.jobs.archive.attempts(event.job)):
                user = self.jobs.archive.owner(event.job)
            job, user = (event.job, user) if user else (None, OPERATORS)
        kind = "maintenance" if event.kind == "alert" and node.record.maintenance else event.kind
        self.events.add(kind, event.message, node=node.name, job=job, user=user, key=event.key, when=event.time)


def _decode(piece: Output) -> bytes:
    try:
        return base64.b64decode(piece.base64, validate=True)
    except (binascii.Error, ValueError):
        raise Refused(400, f"the output of job {piece.job} is not base64") from None
