"""Makes a reservation in Slurm for each of the node's maintenance windows, and reports those that admins have made.
Checkpointed jobs that would run into either are requeued.

A reservation's name changes with its nodes and times. So any of its nodes may make it, and any may delete one that its
own orders lack: the others then make the one that took its place.
"""

from __future__ import annotations

import logging
import math
import threading
import time
from dataclasses import replace

from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.ranges import expand
from ...common.messages.maintenance import LEAVE_AHEAD, MAX_RESERVATIONS, OURS, Reservation, SlurmStatus
from ..agent import Agent
from .control import Slurm
from .runs import Runs

log = logging.getLogger(__name__)
RETRY = 10


class Reservations:
    def __init__(self, agent: Agent, slurm: Slurm, runs: Runs) -> None:
        self._agent, self._slurm, self._runs = agent, slurm, runs
        self._judged: set[tuple[int, int, float]] = set()
        self._wake = threading.Event()
        self._seen: object = None
        self._refused: set[str] = set()

    def nudge(self, *_: object) -> None:
        """Look at once if the windows have changed, or if a new fault may be an admin's doing."""
        notice = self._agent.notices.slurm
        news = notice and notice.reservations, [fault.name for fault in self._agent.health().faults]
        if news != self._seen:
            self._seen = news
            self._wake.set()

    def follow_for_ever(self) -> None:
        while True:
            self._wake.clear()
            try:
                until_near = self._send_jobs_away(self._follow())
                pause = min(notice.look_every if (notice := self._agent.notices.slurm) else RETRY, until_near)
            except NodemendError as error:
                log.debug("cannot follow Slurm's reservations: %s", error)  # The reconciler reports an absent Slurm.
                pause = RETRY
            self._wake.wait(pause)

    def _follow(self) -> list[Reservation]:
        """Bring Slurm in line with the server's orders, and return the reservations that the node then has."""
        node = self._slurm.node
        present = {each.name: each for each in self._slurm.reservations() if node in expand(each.nodes)}
        admins = sorted((each for each in present.values() if not each.name.startswith(OURS)), key=lambda x: x.start)
        status = SlurmStatus(node, [replace(each, nodes="") for each in admins[:MAX_RESERVATIONS]])
        self._agent.set_extra("slurm", status)
        if notice := self._agent.notices.slurm:
            for wanted in notice.reservations:
                if wanted.name not in present:
                    self._reserve(wanted)
            for name in present.keys() - {each.name for each in notice.reservations}:
                if name.startswith(OURS):
                    self._slurm.delete_reservation(name)
        return [*admins, *(notice.reservations if notice else ())]

    def _send_jobs_away(self, reservations: list[Reservation]) -> float:
        """The epilog checkpoints a job that is requeued. Returns the seconds until the next reservation is near."""
        now = time.time()
        starts = {each.start for each in reservations if now < each.end}
        due = {(*run, start) for run in self._runs.movable() for start in starts if start - now <= LEAVE_AHEAD}
        self._judged &= due
        for job, restarts, start in due - self._judged:
            if self._slurm.runs_across(job, start):
                self._requeue(job)
            self._judged.add((job, restarts, start))
        return min((start - LEAVE_AHEAD - now for start in starts if start - now > LEAVE_AHEAD), default=math.inf)

    def _requeue(self, job: int) -> None:
        try:
            self._slurm.requeue(job)
        except Unreachable:
            raise
        except NodemendError as error:
            self._agent.event("maintenance", f"Slurm's job {job} cannot leave before the maintenance window: {error}")
        else:
            self._agent.event("slurm_job_moved", f"Slurm's job {job} leaves before a maintenance window")

    def _reserve(self, wanted: Reservation) -> None:
        try:
            self._slurm.reserve(wanted)
        except Unreachable:
            raise
        except NodemendError as error:
            # Another of its nodes may have been quicker. One node speaks for all.
            made = any(each.name == wanted.name for each in self._slurm.reservations())
            if not made and wanted.name not in self._refused and expand(wanted.nodes)[0] == self._slurm.node:
                self._refused.add(wanted.name)
                self._agent.event("alert", f"Slurm refuses the reservation for a maintenance window: {error}")
