"""The routes for jobs."""

from __future__ import annotations

import base64
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.limits import MAX_SECONDS
from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.messages.jobs import LIVE_STATES, JobState, Submission
from ....plugins.module_utils.units import format_duration
from ..api import Call, route
from ..queue import views
from ..queue.model import Job

OUTPUT_PAGE = 4 << 20


@dataclass
class Listing(Message):
    """Newest first. To get the next page, pass the last id as `before`."""

    all: bool = False
    state: JobState | None = None
    user: str | None = field(default=None, metadata={"max_length": 256})
    node: str | None = field(default=None, metadata={"pattern": NAME})
    before: int = field(default=2**53, metadata={"ge": 0, "le": 2**53})
    limit: int = field(default=1000, metadata={"ge": 1, "le": 2000})


@dataclass
class Wait(Message):
    """How many seconds the server may hold the request."""

    wait: float = field(default=0, metadata={"ge": 0, "le": 60})


@dataclass
class OutputPage(Wait):
    """`offset` counts within `attempt`. When the job has a newer attempt, the answer starts at that one's beginning."""

    attempt: int | None = field(default=None, metadata={"ge": 0, "lt": 2**31})
    offset: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    pinned: bool = False
    """Stay with `attempt`."""


@dataclass
class TimeLimit(Message):
    """The whole limit, not the extension; null for none."""

    seconds: float | None = field(metadata={"gt": 0, "le": MAX_SECONDS})


def named_job(call: Call) -> Job:
    """The job in the path, which the caller may see: `17`, or `17_3` for task 3 of array 17."""
    number, task, index = call["job"].partition("_")
    if not all(
        part.isascii() and part.isdigit() and len(part) < 16 for part in ([number, index] if task else [number])
    ):
        raise Refused(404, f"there is no job {call['job'][:40]!r}; an id looks like 17, or 17_3 for a task of an array")
    jobs = call.cluster.jobs
    job = jobs.find(int(number), call.caller)
    if not task:
        return job
    sql = "SELECT s.id + each.key AS id FROM submissions AS s, json_each(indexes) AS each WHERE s.id = ? AND value = ?"
    if row := call.cluster.store.one(sql, (job.id, int(index))):
        return jobs.find(row["id"], call.caller)
    raise Refused(404, f"job {number} has no task {index}")


def is_array(call: Call, job: Job) -> bool:
    """Whether the path names a whole array."""
    return job.batch.size > 1 and job.id == job.batch.id and "_" not in call["job"]


def _live(call: Call, job: Job) -> list[Job]:
    """The job or, for an array's id, all its tasks, as far as they have not ended."""
    numbers = range(job.id, job.id + (job.batch.size if is_array(call, job) else 1))
    return list(filter(None, map(call.cluster.jobs.live.get, numbers)))


@route("POST", "/v1/jobs", "user")
async def submit(call: Call, body: Submission) -> dict[str, Any]:
    """Queue a job or an array."""
    if body.spec.slurm_job:
        raise Refused(400, "spec.slurm_job: only `nodemend run`, inside a job of Slurm's, sets this")
    number, notes = call.cluster.jobs.submit(body.spec, call.caller, body.key)
    return {"id": number, "notes": notes}


@route("GET", "/v1/jobs", "user")
async def list_jobs(call: Call, query: Listing) -> list[dict[str, Any]]:
    """List your jobs; operators see everyone's."""
    jobs, caller = call.cluster.jobs, call.caller
    if not caller.operator and query.user not in (None, caller.name):
        raise Refused(403, "only operators see other users' jobs")
    ended_too = query.state not in (None, *LIVE_STATES) or (query.all and not query.state)
    filters = {
        "id < ?": query.before,
        # The plus keeps SQLite off the user's index, when the node's few jobs are the shorter way.
        "+user = ?" if query.node else "user = ?": query.user if caller.operator else caller.name,
        "state = ?": query.state,
        "id IN (SELECT value FROM json_each(?))": query.node and str(list(jobs.attempts.by_node.get(query.node, ()))),
    }
    given = {clause: value for clause, value in filters.items() if value is not None}
    where = " AND ".join([*given, "1" if ended_too else "ended IS NULL"])
    rows = call.cluster.store.query(
        f"SELECT id, submission, record FROM jobs WHERE {where} ORDER BY id DESC LIMIT ?",
        (*given.values(), query.limit),
    )
    ended = {job.id: job for job in jobs.archive.inflate(row for row in rows if row["id"] not in jobs.live)}
    return [views.summary(jobs, jobs.live.get(row["id"]) or ended[row["id"]]) for row in rows]


@route("GET", "/v1/jobs/{job}", "user")
async def show(call: Call) -> dict[str, Any]:
    """Show one job with its attempts."""
    return views.detail(call.cluster.jobs, call.cluster.store, named_job(call))


@route("GET", "/v1/jobs/{job}/end", "user")
async def end(call: Call, query: Wait) -> dict[str, Any] | None:
    """Wait for a change, and get the job if it has ended, else null. An array answers with its first bad task."""
    jobs, job = call.cluster.jobs, named_job(call)
    array = is_array(call, job)

    def over() -> bool:
        return jobs.states(job.id).isdisjoint(LIVE_STATES) if array else job.id not in jobs.live

    if not over():
        await jobs.waiters.wait(("batch", job.id) if array else job.id, query.wait)
    if not over():
        return None
    bad = "id BETWEEN ? AND ? AND +state != 'completed' LIMIT 1"
    return views.summary(
        jobs, next(iter(jobs.archive.select(bad, (job.id, job.id + job.batch.size - 1)) if array else ()), job)
    )


@route("POST", "/v1/jobs/{job}/cancel", "user")
async def cancel(call: Call) -> dict[str, int]:
    """Cancel a job, or all tasks of an array."""
    doomed = [job for job in _live(call, named_job(call)) if not job.record.cancelled]
    for job in doomed:
        call.cluster.jobs.cancel(job, f"cancelled by {call.caller.name}")
    return {"cancelled": len(doomed)}


@route("POST", "/v1/jobs/{job}/time-limit", "operator")
async def set_time_limit(call: Call, body: TimeLimit) -> None:
    """Change the time limit of a job, or of all tasks of an array."""
    job = named_job(call)
    if not (live := _live(call, job)):
        raise Refused(409, f"job {job.id} has ended")
    for each in live:
        call.cluster.jobs.set_time_limit(each, body.seconds)
    message = f"{call.caller.name} set the time limit to {format_duration(body.seconds) if body.seconds else 'none'}"
    call.cluster.events.add("job_extended", message, job=job.id, user=job.user)


@route("GET", "/v1/jobs/{job}/output", "user")
async def output(call: Call, query: OutputPage) -> dict[str, Any]:
    """Read a page of a job's output: that of its latest attempt, unless pinned to another."""
    job = named_job(call)
    attempt, offset, data = _read_output(call, job, query)
    if not data and query.wait and job.record.ended is None:
        await call.cluster.jobs.waiters.wait(job.id, query.wait)
        attempt, offset, data = _read_output(call, job, query)
    page = {"attempt": attempt, "offset": offset, "base64": base64.b64encode(data).decode()}
    return page | {"ended": job.record.ended is not None, "file": views.output_file(job)}


def _read_output(call: Call, job: Job, query: OutputPage) -> tuple[int, int, bytes]:
    attempt = query.attempt if query.pinned and query.attempt else job.record.last_run
    offset = query.offset if query.attempt in (None, attempt) else 0
    data = bytearray()
    sql = (
        "SELECT offset, data FROM output WHERE job = ?1 AND attempt = ?2 AND offset < ?3 + ?4 AND offset >= coalesce("
        "(SELECT max(offset) FROM output WHERE job = ?1 AND attempt = ?2 AND offset <= ?3), 0) ORDER BY offset"
    )
    for row in call.cluster.store.query(sql, (job.id, attempt, offset, OUTPUT_PAGE)):
        data += row["data"][max(0, offset - row["offset"]) :]
    return attempt, offset, bytes(data)
