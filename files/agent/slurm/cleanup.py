"""Ends what Slurm's jobs leave behind. It works apart from the epilog, which must not wait for a stubborn process."""

from __future__ import annotations

import functools
import threading
from typing import Callable

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery import orphans
from ....plugins.module_utils.recovery.job_states import Job, State
from ....plugins.module_utils.text import some
from ..agent import Agent
from .control import INTERRUPTED, OVER, Slurm

GRACE = 2.0


class Cleanup:
    def __init__(self, agent: Agent, slurm: Slurm) -> None:
        self._agent, self._slurm = agent, slurm
        self._changed = threading.Condition()
        self._due: set[str] = set()
        self._under_way: set[str] = set()

    def after(self, job: int) -> None:
        """Clean up soon after a job that has ended here."""
        with self._changed:
            self._due.add(str(job))
            self._changed.notify_all()

    def wait(self, job: int, patience: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: str(job) not in self._due | self._under_way, patience)

    def clean_for_ever(self) -> None:
        """Clean up after ended jobs. One look at the processes serves all that ended before it."""
        self._clean(functools.cache(self._ask_slurm))
        while True:
            with self._changed:
                self._under_way = set()
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._due)
                self._under_way, self._due = self._due, set()
            self._clean(lambda job: "ended" if job.id in self._under_way else "live")

    def _ask_slurm(self, job: Job) -> State:
        """The state of a job that may have ended while no agent ran."""
        try:
            return "ended" if self._slurm.job(int(job.id)).state in (*OVER, *INTERRUPTED) else "live"
        except (NodemendError, ValueError):
            return "unknown"

    def _sluids(self) -> dict[str, int] | None:
        try:
            return self._slurm.sluids()
        except NodemendError:
            return None

    def _clean(self, state: Callable[[Job], State]) -> None:
        observing = self._agent.config.observe
        seen, sluids = orphans.observe(), functools.cache(self._sluids)

        def state_of(job: Job) -> State:
            if not job.by_sluid:
                return state(job) if job.scheduler == "slurm" else "live"
            if (known := sluids()) is None:
                return "unknown"
            return state(Job("slurm", str(known[job.id]))) if job.id in known else "ended"

        planned = orphans.plan(seen, state_of)
        done = orphans.apply(planned, seen, GRACE, dry_run=observing)
        self._agent.note_survivors(process.identity for process in done.survivors)
        if done.ended:
            jobs = ", ".join(sorted({item.job.id for item in planned.doomed if item.job}))
            what = some([*done.shared_memory, *(process.label for process in done.ended)], 20)
            verb = "would remove" if observing else "removed"
            self._agent.event("cleaned", f"{verb} what Slurm's job {jobs} left: {what}")
        # Root's are the epilogs, this one included.
        for item, why in [spared for spared in planned.spared if spared[0].uid][:10]:
            if item.job and item.job.id in self._under_way:
                self._agent.event("spared", f"{item.process.label} outlives Slurm's job {item.job.id}, but {why}")
