"""The routes for nodes."""

import math
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.health import CheckResult
from ....plugins.module_utils.ranges import fold
from ..api import Call, route
from ..checkpoints.departures import runs_into
from ..checkpoints.rounds import movable
from ..clock import Clock
from ..events.log import Events
from ..history.recorder import Recorder
from ..jobs.attempts import Attempts
from ..jobs.scheduler import Scheduler
from ..jobs.table import Jobs
from .clearing import Clearing
from .liveness import Liveness
from .peers import Peers
from .records import LATEST, Drain, Node, State, Window
from .table import Nodes

MAX_WINDOWS = 32
MAX_REASONS = 4000

SUPERVISORS_SPEAK_WITHIN = 5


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


@dataclass
class Adding(Draining):
    """Another operator's reason is kept beside the new one. With `keep`, so is the caller's own."""

    keep: bool = False


@dataclass
class Planning(Draining):
    """`start` and `end` are seconds since 1970. With no `start`, the window begins now."""

    end: float = field(metadata={"gt": 0, "lt": LATEST})
    start: float | None = field(default=None, metadata={"gt": 0, "lt": LATEST})


@dataclass
class Resuming(Selection):
    """With `windows`, all the nodes' maintenance windows are called off, and their drains stay."""

    windows: bool = False


@dataclass
class FaultSelection(Selection):
    """`fault` is a fault's name, such as `kernel_log` or `mount:/home`."""

    fault: str = field(metadata={"min_length": 1, "max_length": 512})


@dataclass
class NodeRoutes:
    clock: Clock
    events: Events
    nodes: Nodes
    liveness: Liveness
    clearing: Clearing
    peers: Peers
    jobs: Jobs
    scheduler: Scheduler
    attempts: Attempts
    recorder: Recorder

    def summary(self, node: Node) -> dict[str, Any]:
        """What a listing shows."""
        status, host = node.record.status, self.scheduler.hosts.get(node.name)
        slots = status.capacity.slots if status else 0
        return {
            "name": node.name,
            "state": node.state,
            "reason": node.reason,
            "faults": [fault.name for fault in node.faults],
            "drain": node.record.drain,
            "windows": [each for each in node.windows if self.clock.date() < each.end],
            "slots": slots,
            "slots_used": slots - host.free_slots if host else 0,
            "jobs": [job.id for job in self.jobs.on(node.name)],
            "labels": status.capacity.labels if status else [],
            "scheduler": status.capacity.scheduler if status else None,
            "last_seen": node.last_seen,
            "unheard": node.unheard,
        }

    @route("GET", "/v1/nodes", "user", "runner")
    async def list_nodes(self, call: Call, query: Listing) -> list[dict[str, Any]]:
        """List the compute nodes."""
        nodes = self.nodes.named(query.nodes) if query.nodes else self.nodes
        return [self.summary(node) for node in nodes if query.state in (None, node.state)]

    @route("GET", "/v1/nodes/{name}", "user", "runner")
    async def show(self, call: Call) -> dict[str, Any]:
        """Show one node with its checks."""
        node = self.nodes.one(call["name"])
        record, status = node.record, node.record.status
        lacks = self.peers.shortfalls.get(node.name)
        last_seen, checks = self.recorder.last_checks(node)
        return self.summary(node) | {
            "last_seen": last_seen,
            "checks": [*checks, CheckResult("peers", "warn", lacks)] if lacks else checks,
            "clearing": list(self.clearing.orders.get(node.name, ())),
            "fault_details": node.faults,
            "memory": status.capacity.memory if status else 0,
            "gpus": status.capacity.gpus if status else 0,
            "observing": bool(status and status.observing),
            "foreign_jobs": status.foreign_jobs if status else [],
            "strays": record.strays,
            "holds": record.holds,
            "fenced": record.fenced,
            "boot_id": record.boot_id,
        }

    @route("POST", "/v1/nodes/drain", "operator")
    async def drain(self, call: Call, body: Adding) -> dict[str, Any]:
        """Keep new jobs off nodes. Their running jobs go on.

        `earlier` has the drains that any of them had, and `replaced` the nodes whose reason was not kept.
        """
        ours, drains = Drain(body.reason, call.caller.name, self.clock.date()), {}
        for node in self.nodes.named(body.nodes):
            old = node.record.drain
            new = old.joined(ours) if old and (body.keep or old.by != ours.by) else ours
            if len(new.reason) > MAX_REASONS:
                raise Refused(409, f"{node.name} is drained, and has no room for another reason")
            if not old or old.reason != new.reason:
                drains[node] = new
        earlier = {node.name: node.record.drain for node in drains if node.record.drain}
        replaced = [node.name for node, drain in drains.items() if drain is ours and node.record.drain]
        for node, drain in drains.items():
            self.events.add("drain", f"{call.caller.name} drained it: {body.reason}", node=node.name)
            self.nodes.update(node, drain=drain)
        return {"changed": [node.name for node in drains], "earlier": earlier, "replaced": replaced}

    @route("POST", "/v1/nodes/windows", "operator")
    async def plan_window(self, call: Call, body: Planning) -> dict[str, Any]:
        """Plan a maintenance window. `staying` are the jobs that may run into it and cannot be moved."""
        chosen, date = self.nodes.named(body.nodes), self.clock.date()
        start, end = float(math.floor(body.start or date)), float(math.ceil(body.end))
        window = Window(start, end, body.reason, call.caller.name)
        if body.end <= max(body.start or date, date):
            raise Refused(400, f"the window would end {'in the past' if body.end <= date else 'before it begins'}")
        changed = [node for node in chosen if not any(_same(each, window, date) for each in node.record.windows)]
        if full := [node.name for node in changed if len(node.record.windows) >= MAX_WINDOWS]:
            raise Refused(409, f"{full[0]} has {MAX_WINDOWS} windows, which is the limit")
        for node in changed:
            self.events.add("window", f"{call.caller.name} planned {window}", node=node.name)
            self.nodes.update(node, windows=[*node.record.windows, window])
        jobs = {job for node in chosen for job in self.jobs.on(node.name) if not movable(job)}
        return {
            "changed": [node.name for node in changed],
            "nodes": fold(node.name for node in chosen),
            "start": window.start,
            "end": window.end,
            "staying": sorted(job.id for job in jobs if runs_into(job, window, self.clock, job.record.time_limit)),
        }

    @route("POST", "/v1/nodes/resume", "operator")
    async def resume(self, call: Call, body: Resuming) -> dict[str, Any]:
        """Lift a node's drain, or else end the window that it is in. A node that has a fault stays gated."""
        chosen, date, changed = self.nodes.named(body.nodes), self.clock.date(), []
        for node in chosen:
            record = node.record
            kept = [each for each in record.windows if date < each.start and not body.windows]
            if record.drain and not body.windows:
                self.events.add("resume", f"{call.caller.name} lifted its drain", node=node.name)
                self.nodes.update(node, drain=None)
            elif kept != record.windows:
                self.events.add("resume", f"{call.caller.name} called off its maintenance", node=node.name)
                still = None if record.maintenance in record.windows else record.maintenance
                self.nodes.update(node, windows=kept, maintenance=still)
            else:
                continue
            changed.append(node.name)
        not_ready = {node.name: node.reason for node in chosen if node.state != "ready"}
        planned = fold(node.name for node in chosen if node.record.windows)
        return {"changed": changed, "not_ready": not_ready, "planned": planned}

    @route("POST", "/v1/nodes/fence", "operator")
    async def fence(self, call: Call, body: Selection) -> dict[str, list[str]]:
        """Vouch that nothing runs on nodes that are down, so that their jobs may start elsewhere."""
        if not all(node.session.id for node in self.nodes.named(body.nodes)):
            await self.clock.system.sleep(max(self.liveness.roll_call_left(), 0))
        chosen = self.nodes.named(body.nodes)
        # Where only the agent is known to be away, the jobs' supervisors may yet speak up.
        heard = {n: n.last_seen for n in chosen if n.state == "down" and not n.record.silent and self.jobs.on(n.name)}
        if heard:
            await self.clock.system.sleep(SUPERVISORS_SPEAK_WITHIN)
        for node in chosen:
            if (node.state != "down" and node.session.polling) or heard.get(node, node.last_seen) != node.last_seen:
                raise Refused(409, f"{node.name} is still reporting, so its jobs are running; drain it, or cancel them")
            if node.state != "down":
                raise Refused(409, f"{node.name} may yet report; fence it once `nodemend nodes` shows it as down")
        changed = [node for node in chosen if not node.record.fenced]
        for node in changed:
            self.attempts.fence(node, f"{call.caller.name} says that nothing runs on it")
        return {"changed": [node.name for node in changed]}

    @route("POST", "/v1/nodes/clear", "operator")
    async def clear(self, call: Call, body: FaultSelection) -> dict[str, list[str]]:
        """Say that the cause of a fault is gone. Each node returns once that check and its test job pass.

        `away` are those that are down, and get the word when their agents are back.
        """
        named = self.nodes.named(body.nodes)
        chosen = [node for node in named if body.fault in _faults(node)]
        if not chosen:
            present = sorted({fault for node in named for fault in _faults(node)})
            others = f"the faults there are {', '.join(present)}" if present else "there is no fault there at all"
            raise Refused(404, f"no fault {body.fault!r} on {fold(node.name for node in named)[:200]}; {others[:500]}")
        for node in chosen:
            self.events.add("clear", f"{call.caller.name} cleared {body.fault}", node=node.name)
            self.clearing.clear(node, body.fault)
        return {"changed": [node.name for node in chosen], "away": [n.name for n in chosen if n.state == "down"]}


def _same(one: Window, other: Window, date: float) -> bool:
    """Whether they are alike from now on, so that a repeated request has its effect once."""
    return (max(one.start, date), one.end, one.reason) == (max(other.start, date), other.end, other.reason)


def _faults(node: Node) -> list[str]:
    """Also those of a node that only observes."""
    return [fault.name for fault in node.record.status.health.faults] if node.record.status else []
