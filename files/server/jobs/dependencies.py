"""Whether the jobs that a job waits for have done what it asks."""

from collections.abc import Collection
from typing import Literal, get_args

from ....plugins.module_utils.messages.jobs import LIVE_STATES, Condition
from .records import Batch, Job
from .table import Jobs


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
        self._open: dict[Batch, dict[tuple[int, Condition], None]] = {}
        self._never: dict[Batch, str] = {}
        self._awaited: dict[int, tuple[set[str], dict[Batch, None]]] = {}
        """The phases that were last weighed, and who waits."""

    def awaits(self, batch: Batch) -> str:
        """What the submission still waits for."""
        for number, condition in self._weighed(batch):
            return f"waiting for job {number} ({condition})"
        return ""

    def never(self, batch: Batch) -> str:
        """Why it waits in vain."""
        self._weighed(batch)
        return self._never.get(batch, "")

    def follow(self, job: Job) -> list[Batch]:
        """Take in a job's new record. Returns the submissions whose wait that has ended, for good or ill."""
        decided = []
        for number in {job.id, job.batch.id} & self._awaited.keys():
            before, waiting = self._awaited[number]
            if (phases := self._jobs.phases(number)) != before:
                decided += [batch for batch in waiting if batch in self._open and self._weigh(batch, number, phases)]
                self._awaited[number] = phases, waiting
            if phases.isdisjoint(LIVE_STATES):
                del self._awaited[number]
        if not job.batch.jobs and self._open.pop(job.batch, None) is not None:
            self._never.pop(job.batch, None)
            for wanted in job.spec.dependencies:
                self._awaited.get(wanted.job, ((), {}))[1].pop(job.batch, None)
        return decided

    def _weighed(self, batch: Batch) -> Collection[tuple[int, Condition]]:
        if batch.spec.dependencies and batch not in self._open:
            self._open[batch] = dict.fromkeys((each.job, each.condition) for each in batch.spec.dependencies)
            for number in dict.fromkeys(each.job for each in batch.spec.dependencies):
                self._weigh(batch, number, phases := self._jobs.phases(number))
                if not phases.isdisjoint(LIVE_STATES):
                    self._awaited.setdefault(number, (phases, {}))[1][batch] = None
        return self._open.get(batch, ())

    def _weigh(self, batch: Batch, number: int, phases: set[str]) -> bool:
        still, moved = self._open[batch], False
        for condition in get_args(Condition):
            if (number, condition) in still and (standing := weigh(condition, phases)) != "open":
                del still[number, condition]
                moved = True
                if standing == "never":
                    self._never.setdefault(batch, f"its dependency {condition}:{number} can never be met")
        return moved and (not still or batch in self._never)
