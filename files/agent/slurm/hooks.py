"""What the agent does when Slurm's prolog and epilog call."""

from __future__ import annotations

import contextlib
import os

from ....plugins.module_utils.errors import NodemendError
from ..agent import Agent
from ..link import LOCAL_JOBS
from ..local import Peer
from .cleanup import Cleanup
from .control import Slurm
from .reconciler import Reconciler
from .runs import Runs

EPILOG_PATIENCE = 0.02
PATIENCE = 10


class Hooks:
    """Answers Slurm's hooks. A hook fails on `refused` and repeats itself on `again`; else Slurm goes on."""

    def __init__(self, agent: Agent, slurm: Slurm, reconciler: Reconciler, cleanup: Cleanup, runs: Runs) -> None:
        self._agent, self._slurm, self._reconciler, self._cleanup, self._runs = agent, slurm, reconciler, cleanup, runs

    def prolog(self, peer: Peer, job: int, failed: bool) -> str:
        _require_slurmd(peer)
        self._reconciler.note_job(job, here=True)
        # A requeued job keeps its id, which the cleanup of its last run would take for proof.
        self._cleanup.wait(job, PATIENCE)
        self._reconciler.wait_for_sweep(PATIENCE)
        if why := self._reconciler.look_before_job():
            return self._turn_away(job, why)
        for attempt in self._agent.attempts.all():
            if attempt.job >= LOCAL_JOBS and not attempt.ended:
                self._agent.attempts.stop(attempt)
        return "admitted"

    def epilog(self, peer: Peer, job: int, failed: bool) -> str:
        _require_slurmd(peer)
        self._cleanup.after(job)
        self._cleanup.wait(job, EPILOG_PATIENCE)
        self._reconciler.note_job(job, here=False)
        if not self._runs.wait_until_gone(job, PATIENCE):
            return "again"
        if self._agent.monitor:
            self._agent.monitor.after_job(failed)
        return "done"

    def _turn_away(self, job: int, why: str) -> str:
        """Drain the node and requeue the job. A failed prolog would hold the job, with a drain that we cannot lift."""
        self._agent.event("slurm_job_refused", f"Slurm's job {job} must not start here: {why}")
        with contextlib.suppress(NodemendError):
            self._reconciler.tell_slurm()
        self._reconciler.nudge()
        try:
            self._slurm.requeue(job)
        except NodemendError:
            return "refused"
        return "requeued"


def _require_slurmd(peer: Peer) -> None:
    if peer.uid != os.geteuid():
        raise NodemendError("only Slurm's prolog and epilog may say that a job starts or ends")
