"""What a running job asks of the server through its node: `sbatch`, `scancel` and `scontrol`."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.jobs import JobSpec
from ..access.credentials import Caller
from ..api import Call, route
from .attempts import Attempts
from .records import Ending, Job
from .routes import JobRoutes, Wait, is_array, named_job
from .submissions import Submissions
from .table import Jobs


@dataclass
class JobCall(Message):
    """The attempt that calls. The node fills this in; the rest is the job's own word."""

    job: int = field(metadata={"ge": 1, "lt": 2**53})
    attempt: int = field(metadata={"ge": 1, "lt": 2**31})


@dataclass
class NestedSubmission(JobCall):
    """One call of `sbatch`. The job's count of them is rolled back with it."""

    spec: JobSpec
    turn: int = field(metadata={"ge": 0, "lt": 2**31})
    """How many the job had made before on this node."""
    request: str = field(metadata={"pattern": r"^[0-9a-f]{1,32}-[0-9]{1,9}$"})
    """A digest of its arguments and script, and how many before had that digest."""
    nonce: str = field(metadata={"pattern": "^[0-9a-f]{1,32}$"})
    wait: bool = False


@dataclass
class JobCallRoutes:
    """A node acts for a user only while it runs that user's job, and never with an operator's rights."""

    jobs: Jobs
    submissions: Submissions
    attempts: Attempts
    routes: JobRoutes

    @route("POST", "/v1/agent/calls/submit", "compute")
    async def submit(self, call: Call, body: NestedSubmission) -> dict[str, Any]:
        """Queue a job for one that runs on the calling node."""
        node, spec = call.caller.name, body.spec
        parent, call = self._as_owner(call, body)
        spec = replace(spec, slurm_job=None, upload=None, checkpoint=None, after_results=None)
        for wanted in spec.dependencies:
            own = (wanted.job, wanted.task) == (parent.id, None) and wanted.condition != "aftercorr"
            if own and parent.id == parent.batch.id and _means_itself(parent, r"after\w*:\W{1,3}"):
                wanted.task = parent.record.index
        turn = f"{parent.record.nodes.index(node)}.{body.turn}"
        if wish := parent.spec.checkpoint:
            if body.wait:
                raise Refused(400, "--wait would never end: the new job starts only when this checkpointed one is over")
            if earlier := self._replayed(parent, turn, body):
                return {"id": earlier, "notes": []}
            spec.after_results = parent.id
            if spec.script == parent.spec.script:
                spec.checkpoint = replace(wish, from_job=None, input=None)
        key = f"{_life(parent)}{body.attempt} {turn} {body.request} {body.nonce}"
        number, notes = self.submissions.submit(spec, call.caller, key)
        return {"id": number, "notes": notes}

    @route("POST", "/v1/agent/calls/show/{job}", "compute")
    async def show(self, call: Call, body: JobCall) -> dict[str, Any]:
        """Show a running job one of its user's."""
        _, call = self._as_owner(call, body)
        job = named_job(self.jobs, call)
        # Of a checkpointed job, users are shown the copy on which it works.
        return await self.routes.show(call) | {"directory": job.spec.directory, "output": job.output_file}

    @route("POST", "/v1/agent/calls/end/{job}", "compute")
    async def end(self, call: Call, body: JobCall) -> dict[str, Any] | None:
        """Let a running job wait a little for the end of one of its user's."""
        _, call = self._as_owner(call, body)
        job, ended = named_job(self.jobs, call), await self.routes.end(call, Wait(5))
        return (
            ended | {"exit_code": self.jobs.archive.highest_status(job.batch)}
            if ended and is_array(call, job)
            else ended
        )

    @route("POST", "/v1/agent/calls/cancel/{job}", "compute")
    async def cancel(self, call: Call, body: JobCall) -> dict[str, int]:
        """Let a running job cancel one of its user's."""
        caller, call = self._as_owner(call, body)
        if call["job"] == str(caller.id) and _means_itself(caller, "scancel.{0,200}"):
            return {"cancelled": self.attempts.cancel(caller, "it cancelled itself")}
        return await self.routes.cancel(call)

    @route("POST", "/v1/agent/calls/requeue/{job}", "compute")
    async def requeue(self, call: Call, body: JobCall) -> None:
        """End the calling attempt, and have its job start again from the beginning."""
        node = call.caller.name
        job, call = self._as_owner(call, body)
        if named_job(self.jobs, call) is not job:
            raise Refused(403, f"a job can requeue only itself, and this is job {job.id}")
        if not job.spec.requeue:
            raise Refused(409, f"job {job.id} was submitted with --no-requeue")
        if job.spec.upload:
            raise Refused(409, "a job that was sent with --input would start again without what it has written")
        if job.spec.checkpoint and node != job.record.nodes[0]:
            raise Refused(409, "a checkpointed job can requeue itself only from its first node")
        self.jobs.update(job, requeued=True)
        # A checkpointed job's supervisor ends it as if it had exited, so that its files come back first.
        if not job.spec.checkpoint:
            self.attempts.stop(job, Ending("stopped", reason="it asked to be requeued", node=job.record.nodes[0]))

    def _as_owner(self, call: Call, body: JobCall) -> tuple[Job, Call]:
        job = self.jobs.current(call.caller.name, body.job, body.attempt)
        if not job:
            raise Refused(409, f"job {body.job} does not run on {call.caller.name} any more")
        if job.spec.slurm_job:
            raise Refused(400, "under `nodemend run` this does not reach Slurm; call it in the script itself")
        if job.spec.upload and call.request.match_info.get("job") != str(job.id):
            raise Refused(403, "a job that was sent with --input can act only on itself, and submit no other")
        return job, Call(Caller(job.user, job.batch.uid, by="ticket"), call.request)

    def _replayed(self, parent: Job, turn: str, body: NestedSubmission) -> int | None:
        """The job that an attempt which was rolled back made with this very call. One that it replaces is cancelled.

        Such jobs wait for their parent, so they have not started. Only `criu` restores the job's count and variables.
        """
        keyed = self.jobs.archive.keyed(parent.user, _life(parent)) if body.attempt > 1 else {}
        exact, replaced = parent.wish.engine == "criu", list[Job]()
        for key, number in keyed.items():
            batch = self.jobs.batches.get(number)
            if batch and batch.spec.after_results == parent.id and (words := key.split())[2] != str(body.attempt):
                same_call = words[4] == body.request and words[3].partition(".")[0] == turn.partition(".")[0]
                if same_call and (not exact or batch.spec.environment == body.spec.environment):
                    return batch.id
                replaced += batch.jobs.values() if exact and words[3] == turn else ()
        for job in replaced:
            self.attempts.cancel(job, f"job {parent.id} went back to a checkpoint, and submitted another in its place")
        return None


def _means_itself(job: Job, use: str) -> bool:
    """An array's id is also its first task's, so only the script can tell which of the two that task means."""
    script = job.spec.script or ""
    return "ARRAY_JOB_ID" not in script or bool(re.search(f"{use}SLURM_JOB_?ID", script))


def _life(job: Job) -> str:
    """How the keys of its submissions begin. After a requeue the same calls are new ones."""
    return f"job {job.id}.{job.record.setbacks.get('requeued', 0)} "
