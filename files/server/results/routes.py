"""The routes over which inputs reach nodes with no shared file system, and results come back."""

import re
import sqlite3
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated

from aiohttp import web
from pydantic import Field

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ....plugins.module_utils.messages.jobs import JobState
from ....plugins.module_utils.text import printable
from ..api import Call, route
from ..events.log import OPERATORS, Events
from ..jobs.records import Job
from ..jobs.restoration import Restoration
from ..jobs.routes import is_array, named_job
from ..jobs.table import Jobs
from .depot import Depot, NoRoom

BLOCK = 1 << 20
PAGE = 1000


@dataclass
class Intended(Message):
    """The size of what is about to be uploaded."""

    size: int = field(default=0, metadata={"ge": 0, "lt": 2**63})


@dataclass
class Piece(Message):
    """The body is the archive from `offset` on, or a part of that. An empty body only asks how much is there."""

    size: int = field(metadata={"ge": 0, "lt": 2**53})
    offset: int = field(default=0, metadata={"ge": 0, "lt": 2**53})


@dataclass
class Receipt:
    """`received` equals the archive's size once all of it is on the disk and has its checksum."""

    received: int


@dataclass
class Page(Message):
    """Up to 1,000 jobs, from `start` on."""

    start: int = field(default=0, metadata={"ge": 0, "lt": 2**53})


@dataclass
class Result:
    """The files that one node of a job made or changed."""

    job: int
    user: str
    node: str
    sha256: str
    size: int
    fetched: bool


@dataclass
class JobResults:
    """`missing` names the job's nodes whose results the server does not have."""

    job: int
    state: JobState
    results: list[Result]
    missing: list[str]


@dataclass
class Release(Message):
    """With `discard`, the results are deleted now. Otherwise they have been fetched, and expire."""

    discard: bool = False
    conflicts: list[Annotated[str, Field(max_length=1000)]] = field(default_factory=list, metadata={"max_length": 10})
    """What the fetch had to tell. The job shows it from now on."""


@dataclass
class ResultRoutes:
    events: Events
    jobs: Jobs
    restoration: Restoration
    depot: Depot

    @route("GET", "/v1/upload-limit", "user")
    async def upload_limit(self, call: Call, query: Intended) -> int:
        """Get the size of the largest archive, or a refusal if `size` is past it, before the work of a checksum."""
        return self.depot.vet_size(query.size)

    @route("PUT", "/v1/inputs/{sha256}", "user")
    async def put_inputs(self, call: Call, query: Piece) -> Receipt:
        """Upload a piece of an archive of inputs. A job names it by its checksum, in `upload`."""
        archive = self.depot.expect(call.caller.name, _checksum(call), query.size)
        return Receipt(await self.depot.receive(archive, query.offset, _body(call)))

    @route("GET", "/v1/results", "user")
    async def unfetched(self, call: Call, query: Page) -> list[Result]:
        """List results that have not been fetched: yours, or for operators everyone's."""
        rows = self.depot.unfetched(None if call.caller.operator else call.caller.name, query.start, PAGE)
        return list(map(_result, rows))

    @route("GET", "/v1/jobs/{job}/results", "user")
    async def list_results(self, call: Call, query: Page) -> list[JobResults]:
        """List a job's results, or those of up to 1,000 tasks of an array."""
        job = _with_inputs(named_job(self.jobs, call))
        last = job.id + (job.batch.size - 1 if is_array(call, job) else 0)
        listed = []
        for task in self.jobs.archive.between(max(job.id, query.start), last, PAGE):
            sent = {archive["node"]: _result(archive) for archive in self.depot.results(task.id)}
            nodes = task.record.nodes if task.record.attempts else []
            results = [*(sent[node] for node in nodes if node in sent), *(sent[node] for node in sent.keys() - nodes)]
            listed.append(JobResults(task.id, task.record.state, results, [node for node in nodes if node not in sent]))
        return listed

    @route("GET", "/v1/jobs/{job}/results/{sha256}", "user")
    async def get_results(self, call: Call) -> web.FileResponse:
        """Download an archive of results, or a `Range` of it."""
        job = named_job(self.jobs, call)
        found = (archive for archive in self.depot.results(job.id) if archive["sha256"] == call["sha256"])
        return self._file(next(found, None), f"job {job.id} has no such results on the server")

    @route("POST", "/v1/jobs/{job}/results/release", "user")
    async def release(self, call: Call, body: Release) -> None:
        """Say that the server need not keep a job's results. This is for one job, not a whole array."""
        job = _with_inputs(named_job(self.jobs, call))
        if job.record.ended is None:
            raise Refused(409, f"job {job.id} has not ended")
        if body.discard:
            self.depot.remove(self.depot.results(job.id))
            if job.user != call.caller.name:
                message = f"{call.caller.name} discarded its results"
                self.events.add("results_discarded", message, job=job.id, user=job.user)
        elif job.user == call.caller.name:
            self.depot.mark_fetched(job.id)
            if body.conflicts:
                self.jobs.archive.note_conflicts(job, list(map(printable, body.conflicts)))

    @route("GET", "/v1/agent/attempts/{attempt}/inputs", "compute")
    async def get_inputs(self, call: Call) -> web.FileResponse:
        """Download the inputs of an attempt that the calling node prepares, or a `Range` of them."""
        job = self._held(call)
        if job.attempt.stage != "prepare":
            # After a restore, a node holds a running attempt on its own word.
            raise Refused(410, "the attempt has begun, so it has its inputs")
        archive = self.depot.inputs(job.user, job.spec.upload or "")
        return self._file(archive, "its inputs are no longer on the server")

    @route("PUT", "/v1/agent/attempts/{attempt}/results/{sha256}", "compute")
    async def put_results(self, call: Call, query: Piece) -> Receipt:
        """Upload a piece of an attempt's results. While there is no room the answer is 503, and the node keeps them."""
        node = call.caller.name
        if self.restoration.may_have_lost(name := call["attempt"], node):
            message = f"the restored server does not know attempt {name}; its results wait in its scratch directory"
            self.events.add("results_waiting", message, node=node, user=OPERATORS, key=f"unknown {name}")
            raise Refused(503, message)
        job = self._held(call)
        if (attempt := job.attempt).stage != "run":
            # Nothing has run, so there is nothing that should take the place of an earlier attempt's results.
            return Receipt(query.size)
        try:
            archive = self.depot.expect(job.user, _checksum(call), query.size, (job.id, job.record.serial, node))
            if not job.record.reason:
                self.jobs.update(job, reason="its results are on their way back")
            return Receipt(await self.depot.receive(archive, query.offset, _body(call)))
        except NoRoom as refusal:
            if job.record.cancelled or not self.jobs.current(node, job.id, attempt.number):
                raise
            if not job.record.reason.startswith("its results wait"):
                message = f"its results wait on {node}, because {refusal}"
                self.events.add("results_waiting", message, node=node, job=job.id, user=job.user)
                self.jobs.update(job, reason=message)
            raise Refused(503, str(refusal)) from None

    def _held(self, call: Call) -> Job:
        for job in self.jobs.on(call.caller.name):
            if call["attempt"] == f"{job.id}.{job.record.serial}" and job.spec.upload:
                return job
        raise Refused(410, f"{call.caller.name} holds no such attempt")

    def _file(self, archive: sqlite3.Row | None, if_missing: str) -> web.FileResponse:
        if archive is None or not (path := self.depot.path(archive)).exists():
            raise Refused(404, if_missing)
        return web.FileResponse(path, BLOCK, headers={"Content-Type": "application/octet-stream"})


def _checksum(call: Call) -> str:
    if not re.fullmatch("[0-9a-f]{64}", call["sha256"]):
        raise Refused(400, "an archive is named by its SHA-256, in 64 lowercase hex digits")
    return call["sha256"]


def _with_inputs(job: Job) -> Job:
    if job.spec.upload is None:
        raise Refused(409, f"job {job.id} was not submitted with --input, so its files are already in its directory")
    return job


def _result(row: sqlite3.Row) -> Result:
    return Result(row["job"], row["user"], row["node"], row["sha256"], row["size"], bool(row["fetched"]))


async def _body(call: Call) -> AsyncIterator[list[bytes]]:
    """In batches that are worth handing to a thread. Joining them would cost more than writing them."""
    batch, size = [], 0
    async for data in call.request.content.iter_any():
        batch.append(data)
        size += len(data)
        if size >= BLOCK:
            yield batch
            batch, size = [], 0
    if size:
        yield batch
