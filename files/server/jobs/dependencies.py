"""Whether the jobs that a job waits for have done what it asks."""

from collections.abc import Collection
from typing import Literal, get_args

from ....plugins.module_utils.messages.jobs import LIVE_STATES, Condition, Dependency
from .records import Batch, Job
from .table import Jobs

Awaited = tuple[int, bool]
"""An id, and whether it means one task even if it is also an array's."""


def weigh(condition: Condition, states: Collection[str]) -> Literal["met", "open", "never"]:
    """`states` are those found among the awaited job, or the tasks of the awaited array."""
    if condition == "after":
        return "open" if "pending" in states else "met"
    failed = any(state not in (*LIVE_STATES, "completed") for state in states)
    if condition == "afterok" and failed:
        return "never"
    if any(state in LIVE_STATES for state in states):
        return "open"
    return "never" if condition == "afternotok" and not failed else "met"


class Dependencies:
    """Weighs each dependency once for a whole submission, and again only when what it awaits has moved on."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._open: dict[Batch, dict[tuple[Awaited, Condition], None]] = {}
        self._never: dict[Batch, str] = {}
        self._awaited: dict[Awaited, tuple[set[str], dict[Batch, None]]] = {}
        """The phases that were last weighed, and who waits."""

    def awaits(self, batch: Batch) -> str:
        """What the submission still waits for."""
        for (number, _), condition in self._weighed(batch):
            return f"waiting for job {number} ({condition})"
        return ""

    def never(self, batch: Batch) -> str:
        """Why it waits in vain."""
        self._weighed(batch)
        return self._never.get(batch, "")

    def follow(self, job: Job) -> list[Batch]:
        """Take in a job's new record. Returns the submissions whose wait that has ended, for good or ill."""
        decided = []
        for awaited in {(job.id, True), (job.id, False), (job.batch.id, False)} & self._awaited.keys():
            before, waiting = self._awaited[awaited]
            if (phases := self._phases(awaited)) != before:
                decided += [batch for batch in waiting if batch in self._open and self._weigh(batch, awaited, phases)]
                self._awaited[awaited] = phases, waiting
            if phases.isdisjoint(LIVE_STATES):
                del self._awaited[awaited]
        if not job.batch.jobs and self._open.pop(job.batch, None) is not None:
            self._never.pop(job.batch, None)
            for wanted in job.spec.dependencies:
                self._awaited.get(_awaited(wanted), ((), {}))[1].pop(job.batch, None)
        return decided

    def _phases(self, awaited: Awaited) -> set[str]:
        number, one_task = awaited
        if not one_task:
            return self._jobs.phases(number)
        job = self._jobs.live.get(number)
        return {job.record.phase} if job else set(filter(None, [self._jobs.archive.state(number)]))

    def _weighed(self, batch: Batch) -> Collection[tuple[Awaited, Condition]]:
        if batch.spec.dependencies and batch not in self._open:
            # With aftercorr each task waits by itself, which `Holds` sees to.
            shared = [each for each in batch.spec.dependencies if each.condition != "aftercorr"]
            self._open[batch] = dict.fromkeys((_awaited(each), each.condition) for each in shared)
            for awaited in dict.fromkeys(map(_awaited, shared)):
                self._weigh(batch, awaited, phases := self._phases(awaited))
                if not phases.isdisjoint(LIVE_STATES):
                    self._awaited.setdefault(awaited, (phases, {}))[1][batch] = None
        return self._open.get(batch, ())

    def _weigh(self, batch: Batch, awaited: Awaited, phases: set[str]) -> bool:
        still, moved, one_will_do = self._open[batch], False, batch.spec.any_dependency
        for condition in get_args(Condition):
            if (awaited, condition) in still and (standing := weigh(condition, phases)) != "open":
                del still[awaited, condition]
                moved = True
                if standing == "met" and one_will_do:
                    still.clear()
                elif standing == "never" and not (one_will_do and still):
                    self._never.setdefault(batch, f"its dependency {condition}:{awaited[0]} can never be met")
        return moved and (not still or batch in self._never)


def _awaited(dependency: Dependency) -> Awaited:
    return dependency.job, dependency.task is not None
