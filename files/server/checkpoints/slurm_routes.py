"""The routes by which a checkpointed job runs where Slurm says."""

import os
from collections.abc import MutableMapping
from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ...common import job_files
from ...common.messages.slurm import RunRequest, RunState, Sightings
from ..access.credentials import Caller
from ..api import Call, route
from ..jobs.attempts import Attempts
from ..jobs.queue import Queue
from ..jobs.records import Ending, Job
from ..jobs.resources import Share
from ..jobs.submissions import Submissions
from ..jobs.table import Jobs
from ..nodes.table import Nodes
from .file_server import FileServer
from .ledger import Ledgers
from .resumption import Resumption
from .rounds import Rounds
from .views import CheckpointViews
from .witnesses import Claim, Witnesses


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
    placed: MutableMapping[str, str]
    """By the id of a live job, the node on which Slurm last showed it."""

    @route("POST", "/v1/agent/slurm-run", "compute")
    async def slurm_run(self, call: Call, body: RunRequest) -> RunState:
        """Start, go on with, suspend or cancel a checkpointed job inside one of Slurm's, on the calling node.

        Slurm's controller must show that job there under that user, for each start and before a node may first speak
        for the job. While it cannot be asked, the answer is 503.
        """
        jobs, node, spec = self.jobs, self.nodes.calling(call.caller), body.spec
        if not node.under_slurm or not spec.slurm_job or not spec.checkpoint or spec.nodes > 1 or spec.array:
            raise Refused(400, "this is for a checkpointed job on one of Slurm's nodes")
        user = Caller(body.user, uid=body.uid)
        number = jobs.archive.submitted_as(user.name, body.key)
        entitled = number is not None and self._speaks_for(node.name, jobs.find(number, user))
        doubt = None
        if not entitled or (body.want == "run" and number in jobs.live and not jobs.live[number].record.current):
            claim = Claim(node.name, call.request.remote, spec.slurm_job, body.user, body.uid, body.want == "run")
            if (doubt := await self.witnesses.doubt(claim)) and not entitled:
                raise doubt
        if body.want != "run" and number is None:
            return RunState(state="cancelled")
        job = jobs.find(self.submissions.submit(spec, user, body.key)[0], user)
        if job.spec.slurm_job != spec.slurm_job:
            raise Refused(409, f"the key belongs to job {job.id}, which is not part of Slurm's job {spec.slurm_job}")
        if not entitled and body.want == "run":
            self._note_place(job, node.name)

        objection = obstacle = ""
        if body.want == "cancel":
            self.attempts.cancel(job, f"Slurm's job {spec.slurm_job} has ended")
        elif body.want == "suspend" and job in jobs.on(node.name):
            self._suspend(job)
        elif body.want == "run" and job.id in jobs.live and not job.record.current:
            objection = node.reason if node.state != "ready" else self.resumption.objection(job, node.name) or ""
            obstacle = objection or self.queue.obstacle(job) or str(doubt or "")
            if not obstacle:
                self.attempts.begin(job, {node.name: Share(body.cpus, [], job.spec.memory)})

        record, ledger = job.record, self.ledgers.find(job.id)
        state = RunState(
            job.id, record.state, obstacle or self.queue.reason(job), record.exit_code, job in jobs.on(node.name)
        )
        state.objection, state.reason = objection, "; ".join(filter(None, (state.reason, *record.conflicts)))
        if ledger:
            state.advanced = bool(ledger.checkpoints) and ledger.checkpoints[-1].attempt == record.last_run
            running = state.here and ledger.running_since
            if ledger.results and (running or job.id not in jobs.live):
                state.output = os.path.join(self.file_server.root, ledger.results, job_files.OUTPUT)
        if record.current and not state.here:
            state.reason = state.reason or f"waiting for it to leave {record.nodes[0]}"
        if state.here:
            state.reason = state.reason or self.views.describe(job).get("reason", "")
        return state

    @route("POST", "/v1/agent/slurm-sightings", "login", "storage")
    async def slurm_sightings(self, call: Call, body: Sightings) -> None:
        """Say what Slurm's controller shows of the jobs that the server has asked the calling host about."""
        self.witnesses.hear(self.nodes.calling(call.caller), body.answers)

    def _speaks_for(self, node: str, job: Job) -> bool:
        """Whether the node holds the job, or is the last to which Slurm gave it. That needs no witness."""
        if not job.spec.slurm_job:
            return False
        if job in self.jobs.on(node):
            return True
        if last := self.placed.get(str(job.id)):
            return last == node
        return any(node in attempt["nodes"] for attempt in self.jobs.archive.attempts(job.id)[-1:])

    def _note_place(self, job: Job, node: str) -> None:
        for ended in [number for number in self.placed if int(number) not in self.jobs.live]:
            del self.placed[ended]
        self.placed[str(job.id)] = node

    def _suspend(self, job: Job) -> None:
        """The node is Slurm's again, so a job that cannot be saved now falls back on its last checkpoint."""
        reason = f"Slurm's job {job.spec.slurm_job} left the node"
        if self.rounds.can_suspend(job):
            self.rounds.suspend(job, reason)
        elif not self.ledgers.of(job).delivering:
            self.attempts.stop(job, Ending("stopped", reason=reason))
