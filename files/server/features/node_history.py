"""The routes for the nodes' past: their measurements, and the report."""

from __future__ import annotations

import asyncio
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..cluster import Cluster
from ..database import FILE_NAME
from ..history.readings import Series, Span
from ..history.recorder import Recorder
from ..history.report import Report, draw_up
from .measurements import Measurements
from .nodes import show


@dataclass
class Period(Message):
    """Whole UTC days, today included."""

    days: int = field(default=30, metadata={"ge": 1, "le": 366})


@dataclass
class Window(Message):
    """How far back. The longer the span, the longer its steps."""

    span: Span = "3h"


def setup(cluster: Cluster) -> None:
    """Features are set up in the order of their names, and this one needs checkpoints and measurements."""
    recorder = Recorder(cluster)
    cluster.attach(recorder)
    cluster.part(Measurements).on_window.add(recorder.take_window)
    cluster.spawn(_flush_at_exit(recorder))


async def _flush_at_exit(recorder: Recorder) -> None:
    try:
        await asyncio.Future()
    finally:
        recorder.flush()


@route("GET", "/v1/nodes/{name}/history", "user")
async def readings(call: Call, query: Window) -> Series:
    """Get a node's load, memory use, hottest sensor, slowest fan and power: the worst reading of each step."""
    node = await show(call)
    return call.cluster.part(Recorder).readings.series(node["name"], query.span, time.time())


@route("GET", "/v1/report", "user")
async def report(call: Call, query: Period) -> Report:
    """Get availability, times to repair, repeat offenders, and the signs that came before faults and failed jobs."""
    call.cluster.part(Recorder).flush()
    await call.cluster.store.durable()
    return await asyncio.to_thread(_read_report, Path(call.cluster.config.state_dir, FILE_NAME), query.days)


def _read_report(path: Path, days: int) -> Report:
    """A year of a large cluster's faults takes long enough to delay heartbeats, so it is read beside the loop."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
        db.execute("BEGIN")
        return draw_up(db, days, time.time())
