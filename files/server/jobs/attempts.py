"""An attempt's life on its nodes: offered, prepared everywhere, run, and over everywhere."""

import math
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ...common.messages.agent import AttemptStatus
from ..checkpoints.resumption import Resumption
from ..clock import Clock
from ..events.log import Events
from ..nodes.records import Node
from ..nodes.storm import Storm
from ..nodes.table import Nodes
from ..notify.job_mail import JobMail, milestones
from ..store.store import amended
from .outcomes import Outcomes
from .records import Attempt, Batch, Ending, Job, Part
from .resources import Share
from .restoration import Restoration
from .table import Jobs

OFFER_TICKS = 20
"""A node that has not answered an offer after this many ticks loses it. Ticks stand still with the server."""


@dataclass
class Attempts:
    clock: Clock
    events: Events
    nodes: Nodes
    storm: Storm
    jobs: Jobs
    restoration: Restoration
    outcomes: Outcomes
    resumption: Resumption
    mail: JobMail
    offers: dict[Job, int] = field(default_factory=dict)
    """For how many ticks each has gone unanswered."""
    _timed: dict[Job, None] = field(default_factory=dict)
    """The running jobs whose owners want mail when the time limit comes near."""

    def begin(self, job: Job, shares: dict[str, Share], number: int | None = None) -> None:
        """Offer the job to its nodes."""
        number, parts = number or job.record.serial + 1, {name: Part(s.slots, s.gpus) for name, s in shares.items()}
        attempt = Attempt(number, self.clock.date(), parts, secrets.token_hex(32), began=self.clock.now())
        reason = "its inputs are on their way to it" if job.spec.upload else ""
        self.jobs.update(job, serial=number, current=attempt, nodes=list(parts), state="running", reason=reason)
        if job.spec.checkpoint:
            self.resumption.begin_attempt(job)

    def claim(self, node: Node, known: Collection[str]) -> None:
        """A poll that names an attempt shows that the node has it. For a plain job that is all it takes to start."""
        if strays := node.record.strays:
            there = {name.partition(".")[0] for name in known}
            self.nodes.update(node, strays=[number for number in strays if str(number) in there])
        for job in self.jobs.on(node.name):
            offered = job.attempt.stage == "prepare" and not job.spec.prepares_first
            if offered and f"{job.id}.{job.record.serial}" in known and _unanswered(job):
                self.run(job)

    def run(self, job: Job) -> None:
        """Tell all nodes to start."""
        record, attempt = job.record, amended(job.attempt, stage="run")
        started = record.started or self.clock.date()
        self.jobs.update(
            job, current=attempt, attempts=record.attempts + 1, last_run=attempt.number, started=started, reason=""
        )
        if job.spec.checkpoint and not record.began_on:
            self.jobs.update(job, began_on=record.nodes[0])
        self.mail.began(job)

    def hear(self, node: Node, status: AttemptStatus) -> None:
        """Take in a node's word on an attempt. A superseded attempt changes nothing."""
        if not (job := self.jobs.current(node.name, status.job, status.attempt)):
            return
        ended = self.clock.date() - (status.ended_ago or 0) if status.phase == "ended" else None
        used = status.used or job.attempt.parts[node.name].used
        self.jobs.update(job, current=job.attempt.with_part(node.name, status=status, ended=ended, used=used))
        if job.attempt.stage == "prepare" and not job.attempt.ending:
            # Only a restored database is behind a node that has run the job.
            ran = status.phase == "running" or status.outcome in ("exited", "timeout")
            if ran or all(part.status and part.status.phase == "prepared" for part in job.attempt.parts.values()):
                self.run(job)
        if status.phase == "ended":
            self.stop(job, Ending(status.outcome or "lost", status.exit_code, status.reason, node.name))

    def cancel(self, job: Job, reason: str) -> bool:
        """End a job for good; False if that is no news. One that runs is cancelled once its processes are gone."""
        if job.id not in self.jobs.live or job.record.cancelled:
            return False
        if job.record.current:
            self.jobs.update(job, cancelled=reason)
            self.stop(job, Ending("stopped", reason=reason))
        else:
            self.outcomes.finish(job, "cancelled", reason)
        return True

    def stop(self, job: Job, ending: Ending) -> None:
        """Have all the attempt's nodes stop. The first cause stands."""
        attempt = job.attempt
        if attempt.ending is None:
            if attempt.stage == "prepare" and ending.outcome == "lost":
                ending = replace(ending, outcome="declined")
        elif ending.node != next(iter(attempt.parts)) or attempt.ending.outcome != "stopped":
            ending = attempt.ending
        elif ending.outcome != "exited":
            # The command's own status is worth keeping, and it may have finished before the stop reached it.
            ending = replace(attempt.ending, exit_code=ending.exit_code)
        self.jobs.update(job, current=amended(attempt, ending=ending))
        self._review(job)

    def fence(self, node: Node, proof: str) -> None:
        """Take it as certain that nothing runs on the node any more, so that its jobs may start elsewhere."""
        self.events.add("fenced", proof, node=node.name)
        self.nodes.update(node, fenced=True, strays=[])
        self.restoration.account_for(node.name)
        self.write_off(node, f"fenced: {proof}")

    def write_off(self, node: Node, reason: str, accounted_for: Collection[int] = ()) -> None:
        """Give up the node's attempts, but for those whose end it will report itself."""
        for job in self.jobs.on(node.name):
            if job.id not in accounted_for:
                self.abandon(job, [node.name], reason)

    def abandon(self, job: Job, names: list[str], reason: str) -> None:
        """Go on without these nodes' word. They are told to stop when they return."""
        for name in names:
            self.jobs.update(job, current=job.attempt.with_part(name, abandoned=True))
            if node := self.nodes.hosts.get(name):
                if node.record.silent and not node.record.fenced and job.attempt.stage == "run":
                    self.nodes.update(node, strays=[*node.record.strays, job.id])
                self.nodes.wake(node)
        self.stop(job, Ending("lost", reason=reason, node=names[0]))

    def may_run_on(self, job: Job) -> list[str]:
        """The nodes that have yet to confirm that a cancelled job has stopped."""
        if job.record.state != "cancelled":
            return []
        nodes = filter(None, map(self.nodes.hosts.get, job.record.nodes))
        return [node.name for node in nodes if job.id in node.record.strays]

    def tasks_may_run_on(self, array: Batch) -> list[str]:
        """The same for all tasks of an array."""
        ids = range(array.id, array.id + array.size)
        strays = ((node.name, number) for node in self.nodes for number in node.record.strays if number in ids)
        return list(dict.fromkeys(name for name, number in strays if self.jobs.archive.state(number) == "cancelled"))

    def trouble(self, job: Job) -> str:
        """Why an attempt can neither go on nor be replaced."""
        if not (names := ",".join(self._silent(job)[:20])):
            stopping = job.record.cancelled and ",".join(job.attempt.holding[:20])
            return stopping and f"{job.record.cancelled}; it runs until {stopping} has stopped it"
        if _may_run_on_under_slurm(job) and job.record.reason:
            return job.record.reason
        if self.storm.members and self._writes_are_private(job):
            return f"{names} is silent, and recovery is paused because many nodes are in trouble"
        return f"{names} is silent and may still be running it; it waits for the node, or for `nodemend fence {names}`"

    def follow(self, job: Job) -> None:
        """Take the steps that the job's record calls for."""
        self._review(job)
        if _unanswered(job):
            self.offers.setdefault(job, 0)
        else:
            self.offers.pop(job, None)
        if job.spec.mail and job.record.current and job.record.time_limit and milestones(job):
            self._timed[job] = None
        else:
            self._timed.pop(job, None)

    def tick(self) -> None:
        """Take back the offers that a node has not answered, and say which jobs near their limits."""
        for job in [job for job in self._timed if job.record.current and not job.attempt.ending]:
            used = 100 * (self.clock.now() - job.attempt.began) / (job.record.time_limit or math.inf)
            if passed := [percent for percent in milestones(job) if percent <= used]:
                self.jobs.update(job, mailed=max(passed))
                self.mail.neared_limit(job)
        self.offers = {job: ticks + 1 for job, ticks in self.offers.items()}
        for job in [job for job, ticks in self.offers.items() if ticks > OFFER_TICKS]:
            if mute := _unanswered(job):
                self.stop(job, Ending("declined", reason="it did not answer", node=mute[0]))
                for node in filter(None, map(self.nodes.hosts.get, mute)):
                    self.nodes.set_polling(node, False)

    def _silent(self, job: Job) -> list[str]:
        hosts = self.nodes.hosts
        return [name for name in job.attempt.holding if name not in hosts or hosts[name].record.silent]

    def _writes_are_private(self, job: Job) -> bool:
        return bool(job.spec.checkpoint) and self.resumption.writes_are_private(job)

    def _review(self, job: Job) -> None:
        """Go on without silent nodes where no second attempt could meet this one's writes; close what is over."""
        if not (attempt := job.record.current):
            return
        ending, silent = attempt.ending, self._silent(job)
        if not ending and not silent:
            return
        if ending and attempt.stage == "prepare":
            silent += [name for name in attempt.holding if attempt.parts[name].status is None]
        harmless = attempt.stage == "prepare" or (ending and ending.completed) or job.record.cancelled
        replaceable = silent and self._writes_are_private(job) and not _may_run_on_under_slurm(job)
        if silent and (harmless or (replaceable and not self.storm.members)):
            self.abandon(job, silent, "it stopped reporting")
        elif ending and not attempt.holding:
            gone = [
                name
                for name, part in attempt.parts.items()
                if name != ending.node and (part.abandoned or (part.status and part.status.outcome == "lost"))
            ]
            if gone and ending.outcome == "exited" and ending.exit_code:
                # The command usually fails over a dead peer long before the server knows of the death.
                ending = Ending("lost", reason="it stopped reporting", node=gone[0])
            self.outcomes.conclude(job, ending)


def _may_run_on_under_slurm(job: Job) -> bool:
    """Until Slurm takes its job off a silent node, no other attempt could start, and this one may be running well."""
    return bool(job.spec.slurm_job) and not job.attempt.ending


def _unanswered(job: Job) -> list[str]:
    """The nodes that have been offered the job and have said nothing."""
    attempt = job.record.current
    offered = attempt.parts if attempt and attempt.stage == "prepare" and not attempt.ending else {}
    return [name for name, part in offered.items() if part.status is None]
