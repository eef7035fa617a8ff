"""The routes for jobs."""

from collections.abc import AsyncIterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.limits import MAX_SECONDS
from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.messages.jobs import LIVE_STATES, JobState, Submission
from ....plugins.module_utils.units import format_duration
from ..api import Call, route
from ..checkpoints.departures import Departures
from ..events.log import Events
from .archive import Search
from .attempts import Attempts
from .cancellations import Cancellations
from .records import Job
from .submissions import Submissions
from .table import Jobs
from .views import JobViews

SLICE = 2000


@dataclass
class Listing(Message):
    """Newest first. To get the next page, pass the last id as `before`.

    `name` is a part of the name, in either case. `node` finds the jobs that are there now and, where ended jobs are
    listed, those that ran there. `array` finds an array's tasks.
    """

    all: bool = False
    state: JobState | None = None
    user: str | None = field(default=None, metadata={"max_length": 256})
    node: str | None = field(default=None, metadata={"pattern": NAME})
    name: str | None = field(default=None, metadata={"max_length": 256})
    array: int | None = field(default=None, metadata={"ge": 1, "lt": 2**53})
    before: int = field(default=2**53, metadata={"ge": 0, "le": 2**53})
    limit: int = field(default=1000, metadata={"ge": 1, "le": 2000})


@dataclass
class Wait(Message):
    """How many seconds the server may hold the request."""

    wait: float = field(default=0, metadata={"ge": 0, "le": 60})


@dataclass
class TimeLimit(Message):
    """The whole limit, not the extension; null for none."""

    seconds: float | None = field(metadata={"gt": 0, "le": MAX_SECONDS})


def named_job(jobs: Jobs, call: Call) -> Job:
    """The job in the path, which the caller may see: `17`, or `17_3` for task 3 of array 17."""
    number, task, index = call["job"].partition("_")
    if not all(
        part.isascii() and part.isdigit() and len(part) < 16 for part in ([number, index] if task else [number])
    ):
        raise Refused(404, f"there is no job {call['job'][:40]!r}; an id looks like 17, or 17_3 for a task of an array")
    job = jobs.find(int(number), call.caller)
    if not task:
        return job
    if found := jobs.archive.task(job.id, int(index)):
        return jobs.find(found, call.caller)
    raise Refused(404, f"job {number} has no task {index}")


def is_array(call: Call, job: Job) -> bool:
    """Whether the path names a whole array."""
    return job.batch.size > 1 and job.id == job.batch.id and "_" not in call["job"]


@dataclass
class JobRoutes:
    events: Events
    jobs: Jobs
    submissions: Submissions
    attempts: Attempts
    cancellations: Cancellations
    departures: Departures
    views: JobViews

    @route("POST", "/v1/jobs", "user")
    async def submit(self, call: Call, body: Submission) -> dict[str, Any]:
        """Queue a job or an array."""
        if body.spec.slurm_job:
            raise Refused(400, "spec.slurm_job: only `nodemend run`, inside a job of Slurm's, sets this")
        body.spec.after_results = None
        number, notes = self.submissions.submit(body.spec, call.caller, body.key)
        return {"id": number, "notes": notes}

    @route("GET", "/v1/jobs", "user")
    async def list_jobs(self, call: Call, query: Listing) -> list[dict[str, Any]]:
        """List your jobs; operators see everyone's."""
        jobs, caller = self.jobs, call.caller
        if not caller.operator and query.user not in (None, caller.name):
            raise Refused(403, "only operators see other users' jobs")
        ended_too = query.state not in (None, *LIVE_STATES) or (query.all and not query.state)
        ids = range(query.before)
        if query.array:
            batch = jobs.find(query.array, caller).batch
            ids = range(batch.id, min(batch.id + batch.size, query.before))
        user, here = query.user if caller.operator else caller.name, [job.id for job in jobs.on(query.node or "")]
        search = Search(ids, query.limit, ended_too, user, query.state, query.name, query.node, here)
        found = jobs.archive.listing(jobs.live, search)
        return list(map(self.views.summary, found))

    @route("GET", "/v1/jobs/{job}", "user")
    async def show(self, call: Call) -> dict[str, Any]:
        """Show one job with its attempts. An array's id gives its first task, with `tasks` and `failed_tasks`."""
        job = named_job(self.jobs, call)
        whole = self.views.tasks(job) if (array := is_array(call, job)) else {}
        return self.views.detail(job) | whole | {"conflicts": self.jobs.archive.conflicts(job, whole_array=array)}

    @route("GET", "/v1/jobs/{job}/end", "user")
    async def end(self, call: Call, query: Wait) -> dict[str, Any] | None:
        """Wait for a change, and get the job if it has ended, else null. An array answers with its first bad task."""
        jobs, job = self.jobs, named_job(self.jobs, call)
        array = is_array(call, job)

        def over() -> bool:
            return job.id not in (jobs.batches if array else jobs.live)

        if not over():
            await jobs.waiters.wait(("batch", job.id) if array else job.id, query.wait)
        if not over():
            return None
        last = job.id + job.batch.size - 1
        bad = jobs.archive.between(job.id, last, 1, states=("failed", "timeout", "cancelled")) if array else []
        conflicts = jobs.archive.conflicts(job, whole_array=array)
        return self.views.summary(bad[0] if bad else job) | {"conflicts": conflicts}

    @route("POST", "/v1/jobs/{job}/cancel", "user")
    async def cancel(self, call: Call) -> dict[str, Any]:
        """Cancel a job, or all tasks of an array. If any was on silent nodes, `may_run_on` has those."""
        reason, count, silent = f"cancelled by {call.caller.name}", 0, set[str]()
        ids = self._ids(call)
        batch = self.jobs.batches.get(ids[0]) if len(ids) > SLICE else None
        with self.cancellations.of(batch, reason) if batch else nullcontext():
            async for job in self._live(call):
                count += self.attempts.cancel(job, reason)
                silent.update(self.attempts.may_run_on(job))
        return {"cancelled": count, "may_run_on": sorted(silent)} if silent else {"cancelled": count}

    @route("POST", "/v1/jobs/{job}/time-limit", "operator")
    async def set_time_limit(self, call: Call, body: TimeLimit) -> None:
        """Change the time limit of a job, or of all tasks of an array."""
        job = named_job(self.jobs, call)
        if job.id not in (self.jobs.batches if is_array(call, job) else self.jobs.live):
            raise Refused(409, f"job {job.id} has ended")
        self.departures.vet_limit(self._ids(call), body.seconds)
        async for each in self._live(call):
            self.jobs.update(each, time_limit=body.seconds)
        message = (
            f"{call.caller.name} set the time limit to {format_duration(body.seconds) if body.seconds else 'none'}"
        )
        self.events.add("job_extended", message, job=job.id, user=job.user)

    def _ids(self, call: Call) -> range:
        job = named_job(self.jobs, call)
        return range(job.id, job.id + (job.batch.size if is_array(call, job) else 1))

    async def _live(self, call: Call) -> AsyncIterator[Job]:
        """The job or all tasks of the array, as far as they have not ended. Other requests get their turn between.

        The last come first, so that no task starts in the place of one that was just cancelled.
        """
        for count, number in enumerate(reversed(self._ids(call)), 1):
            if number in self.jobs.live:
                yield self.jobs.live[number]
            if not count % SLICE:
                await self.jobs.archive.store.durable()
