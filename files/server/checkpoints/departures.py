"""Gets the checkpointed jobs of our queue off nodes whose maintenance window is near. Under Slurm the agent does."""

import math
from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ...common.messages.maintenance import LEAVE_AHEAD
from ..clock import Clock
from ..jobs.lanes import DAY
from ..jobs.records import Job
from ..jobs.table import Jobs
from ..nodes.maintenance import Maintenance
from ..nodes.records import Window
from .ledger import Ledgers
from .rounds import Rounds, movable


def runs_into(job: Job, window: Window, clock: Clock, limit: float | None) -> bool:
    """Whether a running job with that time limit ends after the window begins."""
    return clock.date((job.attempt.began or job.attempt.assigned) + (limit or math.inf)) > window.start


@dataclass
class Departures:
    clock: Clock
    maintenance: Maintenance
    jobs: Jobs
    ledgers: Ledgers
    rounds: Rounds

    def tick(self) -> None:
        """The scheduler keeps a job that has left from coming back before the window is over."""
        for job, node, window in self._before_windows(DAY) if self.jobs.checkpointed else ():
            near = job.id in self.jobs.checkpointed and window.start - self.clock.date() < self._lead(job)
            if near and runs_into(job, window, self.clock, job.record.time_limit) and self.rounds.can_suspend(job):
                self.rounds.suspend(job, f"moving off {node}, which has {window}")

    def vet_limit(self, ids: range, limit: float | None) -> None:
        """Refuse a new time limit that takes a job which cannot be moved into a window."""
        for job, node, window in self._before_windows(math.inf):
            before, after = (runs_into(job, window, self.clock, each) for each in (job.record.time_limit, limit))
            if job.id in ids and after and not before and not movable(job):
                advice = "give a shorter limit, or call the window off with `nodemend resume --windows`"
                raise Refused(409, f"job {job.id} would run into the {window}, on {node}; {advice}")

    def _before_windows(self, within: float) -> list[tuple[Job, str, Window]]:
        date, planned = self.clock.date(), self.maintenance.windows
        near = sorted((node.name, windows[0]) for node, windows in planned.items() if windows[0].start - date < within)
        return [(job, node, window) for node, window in near for job in self.jobs.on(node) if not job.spec.slurm_job]

    def _lead(self, job: Job) -> float:
        return LEAVE_AHEAD + 3 * max((each.pause for each in self.ledgers.of(job).checkpoints), default=0)
