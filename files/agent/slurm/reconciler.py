"""Keeps Slurm's view of the node in line with the agent's verdict, and the agent's view of Slurm's jobs true."""

from __future__ import annotations

import functools
import logging
import threading
import time

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.messages.jobs import JobSpec
from ....plugins.module_utils.processes import boot_id
from ..agent import Agent
from . import gate
from .control import Slurm, SlurmJob

log = logging.getLogger(__name__)
ANY_JOB = JobSpec("/")
UNKNOWN = "unknown"
"""Stands for Slurm's jobs until it has said which there are, so that disruptive repairs wait."""
WHILE_CLOSED, WHILE_BUSY = 5, 600
"""Seconds between questions to the controller. An idle node that is fit asks none."""
SLURMD_WITHIN = 600


class Reconciler:
    def __init__(self, agent: Agent, slurm: Slurm) -> None:
        self._agent, self._slurm = agent, slurm
        self._wake, self._swept = threading.Event(), threading.Event()
        self._telling, self._listing = threading.Lock(), threading.Lock()
        self._jobs: set[int] = set()
        self._meanwhile: dict[int, bool] = {}
        self._listed = False
        self._refusal = self._trouble = ""
        self._settled = False
        """Slurm has been seen to hold no drain of ours, and there is no cause for one."""
        self._job_at = functools.lru_cache(lambda job, _: slurm.job(job))
        self._news: object = None
        self._started = time.monotonic()
        self._publish()

    def nudge(self, *_: object) -> None:
        """Look again, since the verdict may have changed."""
        if self._agent.health().swept:
            self._swept.set()
        notice = self._agent.notices.slurm
        news = notice and (notice.downs, notice.expected_boot)
        if self.why_closed() or not self._settled or news != self._news:
            self._news = news
            self._wake.set()

    def why_closed(self) -> str:
        """All that should keep Slurm's jobs away."""
        faults = [] if self._agent.config.observe else self._agent.health().faults
        notice = self._agent.notices.slurm
        reasons = [notice.closed if notice else "", *(f"{f.name}: {f.message}" for f in faults)]
        return "; ".join(filter(None, reasons)) or self._refusal

    def wait_for_sweep(self, patience: float) -> None:
        """Wait for the first verdict after a start."""
        if not self._agent.health().swept:
            self._swept.wait(patience)

    def look_before_job(self) -> str:
        """Run the checks that come before a job. One failure closes the node, until they pass again."""
        monitor = self._agent.monitor
        if monitor and not self._agent.config.observe:
            self._refusal = monitor.before_job(ANY_JOB) or ""
        return self.why_closed()

    def note_job(self, job: int, here: bool) -> None:
        with self._listing:
            (self._jobs.add if here else self._jobs.discard)(job)
            self._meanwhile[job] = here
            self._publish()

    def may_be_here(self, job: int) -> bool:
        return job in self._jobs or not self._listed

    def job_lately(self, job: int) -> SlurmJob:
        """How a job stood in the last half minute. A script's many calls of `nodemend run` share one question."""
        return self._job_at(job, int(time.monotonic() / 30))

    def tell_slurm(self) -> None:
        """Drain or resume the node if that is due. Raises NodemendError."""
        with self._telling:
            self._settled = False
            node = self._slurm.show_node()
            why = self.why_closed()
            step = gate.plan(node, why, self._boot_is_ours())
            if step.action == "drain":
                self._slurm.drain(step.reason)
                if "DRAIN" not in node.flags:
                    self._agent.event("slurm_drained", f"drained in Slurm: {why}")
            elif step.action == "resume" and self._has_whole_verdict():
                self._slurm.resume()
                self._agent.event("slurm_resumed", "resumed in Slurm")
                self._settled = True
            elif step.action == "rest":
                self._settled = True

    def reconcile_for_ever(self) -> None:
        while True:
            self._wake.clear()
            try:
                if self._refusal:
                    self.look_before_job()
                self.tell_slurm()
                self._list_jobs()
                self._trouble = ""
            except NodemendError as error:
                if str(error) != self._trouble:
                    log.warning("cannot reach Slurm, and will keep trying: %s", error)
                self._trouble = str(error)
            # Slurm learns of a reboot only when slurmd calls, which may be later than our first look.
            awaited = self._boot_is_ours() and time.monotonic() < self._started + SLURMD_WITHIN
            urgent = self._trouble or not self._settled or awaited
            while not self._wake.wait(WHILE_CLOSED if urgent else WHILE_BUSY) and not (urgent or self._jobs):
                pass

    def _boot_is_ours(self) -> bool:
        notice = self._agent.notices.slurm
        return notice is not None and notice.expected_boot == boot_id()

    def _has_whole_verdict(self) -> bool:
        """Whether the checks and the server have both spoken since the start. A drain may be for either."""
        return self._agent.health().swept and self._agent.notices.slurm is not None

    def _list_jobs(self) -> None:
        """Ask Slurm for the jobs that the hooks missed. What they report meanwhile is the newer word."""
        with self._listing:
            self._meanwhile = {}
        jobs = self._slurm.jobs()
        with self._listing:
            self._jobs = {job for job in {*jobs, *self._meanwhile} if self._meanwhile.get(job, True)}
            self._listed = True
            self._publish()

    def _publish(self) -> None:
        self._agent.set_foreign_jobs([*map(str, sorted(self._jobs)), *([] if self._listed else [UNKNOWN])])
