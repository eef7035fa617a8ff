"""Gets the checkpointed jobs of our queue off nodes whose maintenance window is near. Under Slurm the agent does."""

import math
from dataclasses import dataclass

from ...common.messages.maintenance import LEAVE_AHEAD
from ..clock import Clock
from ..jobs.lanes import DAY
from ..jobs.records import Job
from ..jobs.table import Jobs
from ..nodes.records import Window
from ..nodes.table import Nodes
from .ledger import Ledgers
from .rounds import Rounds


def runs_into(job: Job, window: Window, clock: Clock) -> bool:
    """Whether the time limit of a running job ends after the window begins."""
    ends = (job.attempt.began or job.attempt.assigned) + (job.record.time_limit or math.inf)
    return clock.date(ends) > window.start


@dataclass
class Departures:
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    ledgers: Ledgers
    rounds: Rounds

    def tick(self) -> None:
        """The scheduler keeps a job that has left from coming back before the window is over."""
        date = self.clock.date()
        for job in list(self.jobs.checkpointed.values()):
            for node in filter(None, map(self.nodes.hosts.get, () if job.spec.slurm_job else job.record.nodes)):
                window = node.next_window(date)
                near = window and window.start - date < self._lead(job)
                if window and near and runs_into(job, window, self.clock) and self.rounds.can_suspend(job):
                    self.rounds.suspend(job, f"moving off {node.name}, which has {window}")

    def _lead(self, job: Job) -> float:
        return min(LEAVE_AHEAD + 3 * max((each.pause for each in self.ledgers.of(job).checkpoints), default=0), DAY)
