"""The routes for the nodes' past: their measurements, and the report."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import Message
from ...common.messages.measurements import Upload
from ..api import Call, route
from ..clock import Clock
from ..jobs.table import Jobs
from ..nodes.table import Nodes
from ..store.settings import Storage
from ..store.store import Store
from .measurements import Measurements
from .readings import Series, Span
from .recorder import Recorder
from .report import Report, draw_up, first_day
from .tallies import DAY
from .use import Ongoing


@dataclass
class Period(Message):
    """Whole UTC days, today included."""

    days: int = field(default=30, metadata={"ge": 1, "le": 366})


@dataclass
class Window(Message):
    """How far back. The longer the span, the longer its steps."""

    span: Span = "3h"


@dataclass
class HistoryRoutes:
    storage: Storage
    store: Store
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    measurements: Measurements
    recorder: Recorder

    @route("POST", "/v1/agent/measurements", "compute")
    async def upload(self, call: Call, body: Upload) -> dict[str, float]:
        """Upload windows of measurements. The answer has the server's time, for the clock check."""
        now = self.clock.date()
        for window in body.windows:
            self.measurements.take(self.nodes.calling(call.caller), window, now)
        return {"time": now}

    @route("GET", "/v1/nodes/{name}/measurements", "user")
    async def latest(self, call: Call) -> list[dict[str, Any]]:
        """List a node's latest windows, each with the minimum, mean and maximum of every measurement."""
        return self.measurements.of(self.nodes.one(call["name"]))

    @route("GET", "/v1/nodes/{name}/history", "user")
    async def readings(self, call: Call, query: Window) -> Series:
        """Get a node's load, memory use, hottest sensor, slowest fan and power: the worst reading of each step."""
        return self.recorder.readings.series(self.nodes.one(call["name"]).name, query.span, self.clock.date())

    @route("GET", "/v1/report", "user")
    async def report(self, call: Call, query: Period) -> Report:
        """Get availability, useful work, use by user and queue, times to repair, and the signs before trouble.

        Only operators see other users' use.
        """
        self.recorder.flush()
        await self.store.durable(unless_full=True)
        now, caller = self.clock.date(), call.caller
        ongoing = self.recorder.use.ongoing(self.jobs.live.values(), first_day(query.days, now) * DAY)
        report = await asyncio.to_thread(self._read_report, query.days, now, ongoing)
        report.users = [each for each in report.users if caller.operator or each.name == caller.name]
        return report

    def _read_report(self, days: int, now: float, ongoing: Ongoing) -> Report:
        """A year of a large cluster's faults takes long enough to delay heartbeats, so it is read beside the loop."""
        with self.storage.read_only() as db:
            return draw_up(db, days, now, ongoing)
