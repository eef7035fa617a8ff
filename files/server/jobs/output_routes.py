"""The routes for what jobs have printed."""

import asyncio
import base64
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ..api import Call, route
from ..clock import Clock
from ..events.log import Events
from .output import Outputs
from .records import Job
from .routes import Wait, is_array, named_job
from .table import Jobs

READ_RATE = 200e6
"""Bytes a second for one user, however many follow a job that prints without end."""


@dataclass
class OutputPage(Wait):
    """`offset` counts within `attempt`. When the job has a newer attempt, the answer starts at that one's beginning."""

    attempt: int | None = field(default=None, metadata={"ge": 0, "lt": 2**31})
    offset: int = field(default=0, metadata={"ge": 0, "lt": 2**53})
    pinned: bool = False
    """Stay with `attempt`."""


@dataclass
class OutputRoutes:
    clock: Clock
    events: Events
    jobs: Jobs
    outputs: Outputs
    _reading: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    @route("GET", "/v1/jobs/{job}/output", "user")
    async def output(self, call: Call, query: OutputPage) -> dict[str, Any]:
        """Read a page of a job's output: that of its latest attempt, unless pinned to another."""
        job = named_job(self.jobs, call)
        attempt, offset, data, ended = await self._read(call, job, query)
        if not data and query.wait and not ended:
            await self.jobs.waiters.wait(job.id, query.wait)
            attempt, offset, data, ended = await self._read(call, job, query)
        page = {"attempt": attempt, "offset": offset, "base64": base64.b64encode(data).decode()}
        return page | {"ended": ended, "file": job.output_file, "error_file": job.error_file}

    @route("POST", "/v1/jobs/{job}/output/discard", "user")
    async def discard(self, call: Call) -> dict[str, int]:
        """Delete the output of a job that has ended, or of the ended tasks of an array."""
        job, freed = named_job(self.jobs, call), 0
        if job.id in self.jobs.live and not is_array(call, job):
            raise Refused(409, f"job {job.id} has not ended; wait for it, or cancel it")
        for count, size in enumerate(
            self.outputs.discard(range(job.id, job.id + (job.batch.size if is_array(call, job) else 1))), 1
        ):
            freed += size
            if size > 1 << 20 or not count % 100:
                await self.outputs.store.durable()
        if freed:
            self.events.add("output_discarded", f"{call.caller.name} discarded its output", job=job.id, user=job.user)
        return {"freed": freed}

    async def _read(self, call: Call, job: Job, query: OutputPage) -> tuple[int, int, bytes, bool]:
        async with self._reading[call.caller.name]:
            attempt = query.attempt if query.pinned and query.attempt else job.record.last_run
            offset, data = self.outputs.read(job.id, attempt, query.offset if query.attempt in (None, attempt) else 0)
            ended = job.record.ended is not None
            if len(data) > 1 << 14:
                await self.clock.system.sleep(len(data) / READ_RATE)
            return attempt, offset, data, ended
