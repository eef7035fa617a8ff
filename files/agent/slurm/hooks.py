"""What the agent does when Slurm's prolog and epilog call."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from ....plugins.module_utils.errors import NodemendError
from ..link import LOCAL_JOBS
from ..local import Peer
from .cleanup import Cleanup
from .control import Slurm
from .reconciler import Keeper
from .runs import Runs

if TYPE_CHECKING:
    from ..agent import Agent

EPILOG_PATIENCE = 0.02
PATIENCE = 10


class Hooks:
    """A hook fails on the answer `refused`, and repeats itself on `again`. Any other, or none, lets Slurm go on."""

    def __init__(self, agent: Agent, slurm: Slurm, keeper: Keeper, cleanup: Cleanup, runs: Runs) -> None:
        self._agent, self._slurm, self._keeper, self._cleanup, self._runs = agent, slurm, keeper, cleanup, runs

    def prolog(self, peer: Peer, job: int, failed: bool) -> str:
        _require_slurmd(peer)
        self._keeper.note_job(job, here=True)
        # A requeued job keeps its id, which the cleanup of its last run would take for proof.
        self._cleanup.wait(job, PATIENCE)
        self._keeper.wait_for_sweep(PATIENCE)
        if why := self._keeper.look_before_job():
            return self._turn_away(job, why)
        for attempt in self._agent.attempts.all():
            if attempt.job >= LOCAL_JOBS and not attempt.ended:
                self._agent.attempts.stop(attempt)
        return "admitted"

    def epilog(self, peer: Peer, job: int, failed: bool) -> str:
        _require_slurmd(peer)
        self._cleanup.after(job)
        self._cleanup.wait(job, EPILOG_PATIENCE)
        self._keeper.note_job(job, here=False)
        if not self._runs.wait_until_gone(job, PATIENCE):
            return "again"
        if self._agent.monitor:
            self._agent.monitor.after_job(failed)
        return "done"

    def _turn_away(self, job: int, why: str) -> str:
        """A failed prolog would hold the job for an admin, and drain the node for a reason that we could not lift."""
        self._agent.event("slurm_job_refused", f"Slurm's job {job} must not start here: {why}")
        with contextlib.suppress(NodemendError):
            self._keeper.tell_slurm()
        self._keeper.nudge()
        try:
            self._slurm.requeue(job)
        except NodemendError:
            return "refused"
        return "requeued"


def _require_slurmd(peer: Peer) -> None:
    if peer.uid != os.geteuid():
        raise NodemendError("only Slurm's prolog and epilog may say that a job starts or ends")
