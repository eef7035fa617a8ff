"""The routes by which a checkpointed job runs where Slurm says."""

import os
from collections.abc import MutableMapping
from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.checkpoints import SLOWEST_DUMP
from ...common import job_files
from ...common.messages.slurm import PartRequest, RescueReport, RunRequest, RunState, Sightings
from ..access.credentials import Caller
from ..api import Call, route
from ..jobs.attempts import Attempts
from ..jobs.queue import Queue
from ..jobs.records import Ending, Job
from ..jobs.resources import Share
from ..jobs.submissions import Submissions
from ..jobs.table import Jobs
from ..nodes.records import Node
from ..nodes.table import Nodes
from .file_server import FileServer
from .ledger import Ledger, Ledgers
from .resumption import Resumption
from .rounds import Rounds, movable
from .slurm_calls import claim_job, key_of
from .slurm_placements import STEP_ENDED, Placements
from .slurm_rescues import Rescues
from .views import CheckpointViews
from .witnesses import Claim, Witnesses

UNKNOWN_COST = 60


@dataclass
class SlurmRoutes:
    nodes: Nodes
    jobs: Jobs
    submissions: Submissions
    queue: Queue
    attempts: Attempts
    ledgers: Ledgers
    file_server: FileServer
    resumption: Resumption
    rounds: Rounds
    views: CheckpointViews
    witnesses: Witnesses
    placements: Placements
    rescues: Rescues
    placed: MutableMapping[str, str]
    """By the id of a live job, the batch host that Slurm last showed it on."""

    @route("POST", "/v1/agent/slurm-run", "compute")
    async def slurm_run(self, call: Call, body: RunRequest) -> RunState:
        """Start, go on with, checkpoint, suspend or cancel a checkpointed job inside one of Slurm's, as its batch host.

        Slurm's controller must show that job there under that user, for each start and before a node may first speak
        for the job. While it cannot be asked, the answer is 503. The job starts once all its nodes have joined.
        """
        jobs, node, spec = self.jobs, self.nodes.calling(call.caller), body.spec
        wide = spec.nodes > 1 and body.restarts is None
        if not node.under_slurm or not spec.slurm_job or not spec.checkpoint or wide or spec.array:
            raise Refused(400, "this is for a checkpointed job on one of Slurm's nodes")
        user, given, key = Caller(body.user, uid=body.uid), spec.nodes, key_of(body)
        number = jobs.archive.submitted_as(user.name, key)
        entitled = number is not None and self._speaks_for(node.name, jobs.find(number, user))
        starts = body.want == "run" and number in jobs.live and self._is_new_start(jobs.live[number], node, body)
        seen: Refused | str = ""
        if starts or not entitled:
            claim = Claim(node.name, call.request.remote, spec.slurm_job, body.user, body.uid, body.want == "run")
            if isinstance(seen := await self.witnesses.confirm(claim), Refused) and not entitled:
                raise seen
        passed_over = claim_job(jobs.archive, body)
        if body.want != "run" and jobs.archive.submitted_as(user.name, key) is None:
            return RunState(state="cancelled")
        number, notes = self.submissions.submit(spec, user, key)
        job = jobs.find(number, user)
        if job.spec.slurm_job != spec.slurm_job:
            raise Refused(409, f"the key belongs to job {job.id}, which is not part of Slurm's job {spec.slurm_job}")
        if not entitled and body.want == "run":
            self._note_place(job, node.name)

        state = RunState(job.id, notes=[*passed_over, *notes])
        if body.want == "cancel":
            self._cancel(job)
        elif body.want == "suspend" and job in jobs.on(node.name):
            self._suspend(job)
        elif body.want == "checkpoint" and job in jobs.on(node.name):
            self.rounds.request(job)
        elif body.want == "run" and job.id in jobs.live and seen:
            if isinstance(seen, Refused):
                state.reason = str(seen)
            elif self.placements.admit(job, node.name, seen, body.restarts or 0) and not job.record.current:
                self._start(job, node, body, given, state)
        return self._describe(job, node, state)

    @route("POST", "/v1/agent/slurm-part", "compute")
    async def slurm_part(self, call: Call, body: PartRequest) -> RunState:
        """Offer the calling node to a job inside one of Slurm's, or say that Slurm has suspended it or taken it back.

        Slurm's controller must show the node among the job's. The answer has `state`, `movable` and `stranded`.
        """
        node, job = self.nodes.calling(call.caller), self.jobs.live.get(body.job)
        if not job or not job.spec.slurm_job or job.batch.uid != body.uid or not node.under_slurm:
            return RunState(state="cancelled")
        if body.want == "join":
            name: Refused | str = self.placements.name(job, node.name, body.restarts)
            claim = Claim(node.name, call.request.remote, job.spec.slurm_job, job.user, body.uid, True, False)
            if isinstance(name := name or await self.witnesses.confirm(claim), Refused):
                raise name
            if job.id not in self.jobs.live or not self.placements.join(job, node.name, name, body):
                return RunState(state="cancelled")
        elif job in self.jobs.on(node.name):
            self._suspend(job) if body.want == "leave" else self._postpone(job)
        stranded = body.want == "leave" and self.placements.has_silent_node(job, body.restarts)
        return RunState(job.id, job.record.state, movable=movable(job), stranded=stranded)

    @route("POST", "/v1/agent/slurm-rescue", "login", "storage")
    async def slurm_rescue(self, call: Call, body: RescueReport) -> None:
        """Say that a silent node is DOWN in Slurm and its jobs are requeued, or why that is left to Slurm."""
        self.rescues.hear(self.nodes.calling(call.caller), body)

    @route("POST", "/v1/agent/slurm-sightings", "login", "storage")
    async def slurm_sightings(self, call: Call, body: Sightings) -> None:
        """Say what Slurm's controller shows of the jobs that the server has asked the calling host about."""
        self.witnesses.hear(self.nodes.calling(call.caller), body.answers)

    def _speaks_for(self, node: str, job: Job) -> bool:
        """Whether the node is the last batch host that Slurm gave the job. That needs no witness."""
        if not job.spec.slurm_job:
            return False
        if last := self.placed.get(str(job.id)):
            return last == node
        if job in self.jobs.on(node):
            return True
        return any(node == attempt["nodes"][0] for attempt in self.jobs.archive.attempts(job.id)[-1:])

    def _note_place(self, job: Job, node: str) -> None:
        for ended in [number for number in self.placed if int(number) not in self.jobs.live]:
            del self.placed[ended]
        self.placed[str(job.id)] = node

    def _is_new_start(self, job: Job, node: Node, body: RunRequest) -> bool:
        again = body.restarts is not None and not self.placements.name(job, node.name, body.restarts)
        return again or job not in self.jobs.on(node.name)

    def _start(self, job: Job, node: Node, body: RunRequest, given: int, state: RunState) -> None:
        """Begin an attempt, or put in the state what keeps it from that."""
        seats = {node.name: body.cpus} if body.restarts is None else self.placements.seats(job, node.name)
        if given != job.spec.nodes and job.wish.from_job and not job.record.serial:
            self.attempts.cancel(job, f"its checkpoint is of {job.spec.nodes} nodes, and Slurm's job has {given}")
        elif found := self.placements.objection(job, list(seats), given):
            state.objection, state.move = found
            state.reason = "" if state.objection == STEP_ENDED else state.objection
        elif obstacle := self.placements.obstacle(job) or self.queue.obstacle(job):
            state.reason = obstacle
        elif len(seats) == given:
            self.attempts.begin(job, {name: Share(cpus, [], 0) for name, cpus in seats.items()})
            self.placements.note_begun(job)

    def _describe(self, job: Job, node: Node, state: RunState) -> RunState:
        record, ledger = job.record, self.ledgers.find(job.id)
        state.state, state.exit_code, state.movable = record.state, record.exit_code, movable(job)
        state.here = job in self.jobs.on(node.name)
        # What the script would not have heard of in a plain run, it hears only if something is amiss.
        if record.current or record.ended is not None:
            plain = record.reason == f"it exited with status {record.exit_code}"
            state.reason = state.reason or ("" if plain else self.queue.reason(job))
        if state.here:
            state.reason = state.reason or self.views.describe(job).get("reason", "")
        elif record.current:
            state.reason = state.reason or f"waiting for it to leave {job.attempt.holding[0]}"
        state.reason = "; ".join(filter(None, (state.reason, *record.conflicts)))
        if ledger:
            state.advanced = bool(ledger.checkpoints) and ledger.checkpoints[-1].attempt == record.last_run
            state.cost = _cost(job, ledger)
            if ledger.failure:
                state.notes.append(f"a checkpoint failed: {ledger.failure}")
            if ledger.results and ledger.purged:
                state.state, state.exit_code = "failed", record.exit_code or 1
                state.reason = "it has run before, and its output cannot be repeated, since its files have been purged"
            elif ledger.results and ((state.here and ledger.running_since) or record.ended is not None):
                state.output = os.path.join(self.file_server.root, ledger.results, job_files.OUTPUT)
        return state

    def _cancel(self, job: Job) -> None:
        if job.id in self.jobs.live:
            self.attempts.cancel(job, f"Slurm's job {job.spec.slurm_job} has ended")
        elif (ledger := self.ledgers.find(job.id)) and ledger.returned and job.record.state == "completed":
            self.resumption.note_unneeded(ledger)

    def _postpone(self, job: Job) -> None:
        """Take no checkpoint of a job that Slurm has frozen."""
        self.rounds.abandon(job)
        self.ledgers.update(job.id, rested_since=self.rounds.clock.now())

    def _suspend(self, job: Job) -> None:
        """The nodes are Slurm's again, so a job that cannot be saved now falls back on its last checkpoint."""
        reason, ledger = f"Slurm's job {job.spec.slurm_job} left the node", self.ledgers.of(job)
        heard = all(name in self.nodes.hosts and not self.nodes.hosts[name].record.silent for name in job.record.nodes)
        if heard and ledger.running_since and self.rounds.can_suspend(job):
            self.rounds.suspend(job, reason)
        elif not ledger.delivering:
            self.attempts.stop(job, Ending("stopped", reason=reason))


def _cost(job: Job, ledger: Ledger) -> float:
    """The seconds from asking for a checkpoint until it exists, by the last one."""
    wait = job.wish.signal_wait if job.wish.signal else 0
    last = next(reversed(ledger.checkpoints), None)
    return wait + (last.pause + max(image.size for image in last.images) / SLOWEST_DUMP if last else UNKNOWN_COST)
