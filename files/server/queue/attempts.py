"""An attempt's life on its nodes: assigned, prepared everywhere, run, and over everywhere."""

from __future__ import annotations

import dataclasses
import math
import secrets
import time
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

from ...common.messages.agent import Assignment, AttemptOrder, AttemptStatus
from ..liveness import Liveness
from ..nodes import Node, Nodes
from ..signals import Listeners
from .model import Attempt, Ending, Job, Part
from .resources import Share

if TYPE_CHECKING:
    from .jobs import Jobs

CLAIM_TICKS = 20
"""A node that has not answered an assignment after this many ticks loses it. Ticks stand still with the server."""


class Attempts:
    """The attempts that are under way."""

    def __init__(self, jobs: Jobs, nodes: Nodes, liveness: Liveness) -> None:
        self._jobs, self._nodes, self._liveness = jobs, nodes, liveness
        self.by_node: defaultdict[str, dict[int, Job]] = defaultdict(dict)
        self.checkpointed: dict[int, Job] = {}
        self.stopping: set[int] = set()
        self.on_begin: Listeners[[Job]] = Listeners()
        """Nodes are chosen: `job.record.current` is new."""
        self.on_run: Listeners[[Job]] = Listeners()
        self.on_status: Listeners[[Job, Node, AttemptStatus]] = Listeners()
        self.on_end: Listeners[[Job, Attempt, Ending]] = Listeners()
        """Before the job's next state is decided."""
        self._unclaimed: dict[int, int] = {}
        nodes.on_change.add(self._follow_node)
        nodes.on_fenced.add(lambda node, proof: self.write_off(node, f"fenced: {proof}"))
        nodes.on_removed.add(self._follow_node)
        liveness.on_storm.add(self._review_all)

    def resume(self, jobs: list[Job]) -> None:
        """Take up the attempts that were under way when the server stopped."""
        for job in jobs:
            attempt = _attempt(job)
            self._index(job)
            for name, part in attempt.parts.items():
                if not part.over:
                    self._jobs.scheduler.occupy(name, job.id, Share(part.slots, part.gpus, job.spec.memory, _ends(job)))
        self._review_all()

    def begin(self, job: Job, shares: dict[str, Share]) -> None:
        """Offer the job to the nodes that the scheduler chose."""
        record = job.record
        record.serial += 1
        parts = {name: Part(share.slots, share.gpus) for name, share in shares.items()}
        record.current = Attempt(record.serial, time.time(), parts, secrets.token_hex(32))
        record.nodes = list(parts)
        self._index(job)
        self._jobs.set_state(job, "running", "")
        self.on_begin(job)
        self._jobs.push(job)

    def retime(self, job: Job) -> None:
        """Take in a new time limit."""
        for name in job.record.nodes:
            host = self._jobs.scheduler.hosts.get(name)
            if host and job.id in host.shares:
                host.shares[job.id].ends = _ends(job)
        self._jobs.push(job)

    def orders(self, node: Node, known: Collection[str]) -> list[AttemptOrder]:
        """What the node's attempts should be doing."""
        orders = []
        for job in self._jobs.on(node):
            attempt = _attempt(job)
            order = AttemptOrder(
                job.id, attempt.number, "stop" if attempt.ending else attempt.stage, job.record.time_limit
            )
            if order.want == "run" and job.spec.prepares_first:
                order.contacts = [part.status.contact if part.status else {} for part in attempt.parts.values()]
            if job.spec.checkpoint:
                order.checkpoint = self._jobs.guardian.orders(job, node)
            if (
                attempt.parts[node.name].status is None
                and not attempt.ending
                and f"{job.id}.{attempt.number}" not in known
            ):
                order.assignment = _assignment(job, node)
            orders.append(order)
        return orders

    def superseded(self, node: Node, known: Collection[str]) -> list[str]:
        """An attempt that this database has never heard of is left alone: the database may be an old backup."""
        return [
            f"{number}.{serial}"
            for number, serial in filter(None, map(_parse, known))
            if not self.current(node, number, serial) and serial <= self._jobs.archive.latest_attempt(number)
        ]

    def claim(self, node: Node, known: Collection[str]) -> None:
        """A poll that names an attempt shows that the node has it. For a plain job that is all it takes to start."""
        for job in self._jobs.on(node):
            if job.id in self._unclaimed and not job.spec.prepares_first and f"{job.id}.{job.record.serial}" in known:
                self._run(job)

    def current(self, node: Node, number: int, serial: int) -> Job | None:
        """The job, if this is its present attempt and the node's part in it is not over."""
        job = self.by_node.get(node.name, {}).get(number)
        return job if job and job.record.serial == serial else None

    def hear(self, node: Node, status: AttemptStatus) -> None:
        """Take in a node's word on an attempt. A superseded attempt changes nothing."""
        job = self.current(node, status.job, status.attempt)
        if job is None:
            return
        attempt = _attempt(job)
        attempt.parts[node.name].status = status
        self._jobs.archive.save(job)
        self.on_status(job, node, status)
        if job.record.current is not attempt:
            return
        if status.phase == "ended":
            self._leave(job, node.name)
            self.stop(job, Ending(status.outcome or "lost", status.exit_code, status.reason, node.name))
        elif attempt.stage == "prepare" and not attempt.ending:
            if all(part.status for part in attempt.parts.values()):
                self._unclaimed.pop(job.id, None)
            if all(part.status and part.status.phase == "prepared" for part in attempt.parts.values()):
                self._run(job)

    def stop(self, job: Job, ending: Ending) -> None:
        """Have all the attempt's nodes stop. The first cause stands."""
        attempt = _attempt(job)
        if attempt.ending is None:
            if attempt.stage == "prepare" and ending.outcome == "lost":
                ending = dataclasses.replace(ending, outcome="declined")
            attempt.ending = ending
            self.stopping.add(job.id)
            self._unclaimed.pop(job.id, None)
            self._jobs.archive.save(job)
            if not all(part.over for part in attempt.parts.values()):
                self._jobs.push(job)
        elif ending.node == next(iter(attempt.parts)) and attempt.ending.outcome == "stopped":
            # The command's own status is worth keeping, and it may have finished before the stop reached it.
            attempt.ending = (
                ending
                if ending.outcome == "exited"
                else dataclasses.replace(attempt.ending, exit_code=ending.exit_code)
            )
        self._review(job)

    def write_off(self, node: Node, reason: str, accounted_for: Collection[int] = ()) -> None:
        """Nothing runs on the node any more, for certain. The node itself will say how the accounted jobs ended."""
        for job in self._jobs.on(node):
            if job.id not in accounted_for:
                self._abandon(job, node.name)
                self.stop(job, Ending("lost", reason=reason, node=node.name))

    def trouble(self, job: Job) -> str:
        """Why an attempt can neither go on nor be replaced."""
        silent = self._silent(job) if job.record.current else []
        if not silent:
            return ""
        names = ",".join(silent[:20])
        if self._liveness.storm and self._unfenced_is_safe(job):
            return f"{names} is silent, and recovery is paused because many nodes are in trouble"
        return f"{names} is silent and may still be running it; it waits for the node, or for `nodemend fence {names}`"

    def tick(self) -> None:
        """Take back assignments that a node has not answered."""
        for number in list(self._unclaimed):
            self._unclaimed[number] += 1
        for number in [number for number, ticks in self._unclaimed.items() if ticks > CLAIM_TICKS]:
            if number in self._unclaimed:
                job = self._jobs.live[number]
                mute = [name for name, part in _attempt(job).parts.items() if part.status is None]
                self.stop(job, Ending("declined", reason="it did not answer", node=mute[0]))
                for node in filter(None, map(self._nodes.hosts.get, mute)):
                    self._nodes.set_polling(node, False)

    def _index(self, job: Job) -> None:
        attempt = _attempt(job)
        for name, part in attempt.parts.items():
            if not part.over:
                self.by_node[name][job.id] = job
        if attempt.ending:
            self.stopping.add(job.id)
        elif attempt.stage == "prepare" and not all(part.status for part in attempt.parts.values()):
            self._unclaimed[job.id] = 0
        if job.spec.checkpoint:
            self.checkpointed[job.id] = job

    def _run(self, job: Job) -> None:
        attempt, record = _attempt(job), job.record
        attempt.stage = "run"
        record.attempts += 1
        record.last_run = attempt.number
        record.started = record.started or time.time()
        self._unclaimed.pop(job.id, None)
        self._jobs.archive.save(job)
        self._jobs.push(job)
        self.on_run(job)

    def _leave(self, job: Job, name: str) -> None:
        self.by_node[name].pop(job.id, None)
        self._jobs.scheduler.release(name, job.id)
        self._jobs.wake()

    def _abandon(self, job: Job, name: str) -> None:
        _attempt(job).parts[name].abandoned = True
        self._leave(job, name)
        self._jobs.archive.save(job)
        if node := self._nodes.hosts.get(name):
            self._nodes.wake(node)

    def _silent(self, job: Job) -> list[str]:
        hosts = self._nodes.hosts
        return [
            name
            for name, part in _attempt(job).parts.items()
            if not part.over and (name not in hosts or hosts[name].record.silent)
        ]

    def _unfenced_is_safe(self, job: Job) -> bool:
        return bool(job.spec.checkpoint) and self._jobs.guardian.restarts_unfenced(job)

    def _follow_node(self, node: Node) -> None:
        if node.record.silent or node.name not in self._nodes.hosts:
            for job in self._jobs.on(node):
                self._review(job)

    def _review_all(self) -> None:
        for job in {job for jobs in self.by_node.values() for job in jobs.values()}:
            self._review(job)

    def _review(self, job: Job) -> None:
        """Go on without silent nodes where no second attempt could meet this one's writes; close what is over."""
        attempt = job.record.current
        if attempt is None:
            return
        ending, silent = attempt.ending, self._silent(job)
        if ending and attempt.stage == "prepare":
            silent += [name for name, part in attempt.parts.items() if part.status is None and not part.over]
        succeeded = ending is not None and (ending.outcome, ending.exit_code) == ("exited", 0)
        harmless = attempt.stage == "prepare" or succeeded or job.record.cancelled
        if silent and (harmless or (self._unfenced_is_safe(job) and not self._liveness.storm)):
            for name in silent:
                self._abandon(job, name)
            self.stop(job, Ending("lost", reason="it stopped reporting", node=silent[0]))
        elif ending and all(part.over for part in attempt.parts.values()):
            self._close(job, attempt, ending)

    def _close(self, job: Job, attempt: Attempt, ending: Ending) -> None:
        record = job.record
        gone = [
            name
            for name, part in attempt.parts.items()
            if name != ending.node and (part.abandoned or (part.status and part.status.outcome == "lost"))
        ]
        if gone and ending.outcome == "exited" and ending.exit_code:
            # The command usually fails over a dead peer long before the server knows of the death.
            ending = Ending("lost", reason="it stopped reporting", node=gone[0])
        record.current = None
        self.stopping.discard(job.id)
        self.checkpointed.pop(job.id, None)
        if attempt.stage == "run":
            record.attempts -= ending.outcome in ("declined", "refused")
            self._jobs.archive.add_attempt(job, attempt, ending)
        self.on_end(job, attempt, ending)
        self._jobs.conclude(job, ending)


def _attempt(job: Job) -> Attempt:
    assert job.record.current
    return job.record.current


def _ends(job: Job) -> float:
    return _attempt(job).assigned + (job.record.time_limit or math.inf)


def _parse(name: str) -> tuple[int, int] | None:
    number, _, serial = name.partition(".")
    return (int(number), int(serial)) if len(name) < 19 and number.isdecimal() and serial.isdecimal() else None


def _assignment(job: Job, node: Node) -> Assignment:
    attempt, index = _attempt(job), job.record.index
    names, part = list(attempt.parts), attempt.parts[node.name]
    spec = job.spec if index is None else dataclasses.replace(job.spec, array=[])
    array = None if index is None else job.batch.id
    return Assignment(
        job.id,
        attempt.number,
        job.user,
        job.batch.uid,
        spec,
        names,
        names.index(node.name),
        part.slots,
        part.gpus,
        array,
        index,
        attempt.secret,
        job.batch.size,
        job.record.attempts,
    )
