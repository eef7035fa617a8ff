"""What a node remembers of each test job, and what follows from a run. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from ....plugins.module_utils.units import format_duration
from ...common.messages.probes import TestJob
from .running import Run

TIMES_KEPT, TIMES_NEEDED = 9, 3
PASSES_TO_RETURN = 2
FIRST_RETEST, LAST_RETEST = 5, 600


@dataclass(frozen=True)
class Record:
    """The recent runs of one revision of a test job."""

    revision: int
    times: list[float] = field(default_factory=list)
    """How long its last passes took on an otherwise idle node."""
    failure: str = ""
    failures: int = 0
    passes: int = 0
    """In a row, since the failure."""

    def retest_after(self) -> float:
        """The seconds until a failing test job runs again: few at first, then ever more."""
        return 0 if self.passes else min(FIRST_RETEST * 2 ** min(self.failures - 1, 20), LAST_RETEST)


def too_slow(record: Record, test: TestJob, run: Run) -> str | None:
    """How a pass fell short of the node's own usual time. Nodes differ, so none is measured against another."""
    if run.status != "pass" or not run.quiet or run.seconds is None or len(record.times) < TIMES_NEEDED:
        return None
    usual = sorted(record.times)[len(record.times) // 2]
    if run.seconds <= usual * test.max_slowdown + test.slack:
        return None
    return f"it took {format_duration(run.seconds)}, and usually takes {format_duration(usual)}"


def after(record: Record, run: Run) -> Record:
    """The record with one more run in it."""
    if run.status == "unknown":
        return replace(record, passes=0)
    if run.status == "fail":
        return replace(record, failure=run.message, failures=record.failures + 1, passes=0)
    times = [*record.times, run.seconds][-TIMES_KEPT:] if run.quiet and run.seconds else record.times
    if record.failure and record.passes + 1 < PASSES_TO_RETURN:
        return replace(record, times=times, passes=record.passes + 1)
    return Record(record.revision, times)
