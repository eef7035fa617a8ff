"""A checkpointed job inside one of Slurm's: it has Slurm's CPUs and limits, and lasts no longer than the allocation."""

from __future__ import annotations

import contextlib
import os
import resource
import shutil
import time
from dataclasses import replace

from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.local_socket import ask_agent
from ...common import job_files
from ...common.messages.agent import AttemptOrder
from .. import slurm_place
from ..checkpoints import freezer
from ..checkpoints.enclosed_job import Plan
from ..checkpoints.view import KIT, STATE_PATH
from ..launcher.kit import PYTHON
from ..slurm_place import Place
from . import identity, slurm_streams
from .checkpointed.files import Places
from .checkpointed.worker import Worker
from .checkpointed.workload import CheckpointedWorkload
from .context import Context
from .slurm_tasks import SlurmTasks

EPILOG_WITHIN = 5
"""Seconds from the end of Slurm's last step until our epilog, if Slurm has it, has called the agent."""
STEP_KILLED_WITHIN = 0.5
CONTROLLER_PATIENCE = 60
"""Had Slurm taken the job back, it would have killed the step by then."""
_TAKEN_BACK = "Slurm has taken the node back"
_STREAMS = f"{KIT}/streams.py"


class SlurmWorkload(CheckpointedWorkload):
    def __init__(self, context: Context, place: Place) -> None:
        super().__init__(context)
        if not place.anchor_now() or len(place.layout) != len(context.assignment.nodes):
            raise NodemendError(_TAKEN_BACK)
        self._slurm, self._tasks = place, list[SlurmTasks]()
        self._asker = Worker(context.loop, lambda _: context.finish("stopped", reason=_TAKEN_BACK))
        self._anchored_at, self._suspended = time.monotonic(), False
        # The job inherits them, also through a restore.
        os.sched_setaffinity(0, place.cpus)

    def on_order(self, order: AttemptOrder) -> None:
        """CRIU cannot work on what Slurm has frozen, so a checkpoint does not begin then."""
        if self._slurm.is_suspended():
            order = replace(order, checkpoint={**order.checkpoint, "round": None})
        super().on_order(order)
        self._admit_tasks()

    def tick(self) -> None:
        super().tick()
        self._admit_tasks()
        for tasks in self._tasks:
            tasks.tick()
        self._follow_suspension()
        running = self._progress.exit_code is None and self._instruction.stage not in ("wind_up", "deliver")
        if self._slurm.anchor_now() or slurm_place.epilog_waits(self.context.config.state_dir, self._slurm):
            self._anchored_at = time.monotonic()
        elif running and time.monotonic() > self._anchored_at + EPILOG_WITHIN:
            self.context.finish("stopped", reason=_TAKEN_BACK)

    def close(self) -> None:
        self._asker.cancel()
        super().close()
        while self._tasks:
            self._tasks.pop().close()

    def _plan(self, places: Places) -> Plan:
        streams = self._slurm.streams
        words = job_files.ERRORS if streams.errors_apart else "", "-" if streams.relayed else streams.input or ""
        prefix = [PYTHON, "-ISB", _STREAMS, STATE_PATH, *words, str(streams.offset)]
        return replace(super()._plan(places), prefix=prefix, become_user=self._become_user)

    def _become_user(self) -> None:
        """The script's `ulimit` holds for its command. Root may lack the right to raise a limit."""

        def set_limits() -> None:
            for number, limit in self._slurm.limits.items():
                with contextlib.suppress(ValueError):
                    resource.setrlimit(int(number), limit)

        identity.become(self.context.account, self.context.config, self.context.spec.umask, as_root=set_limits)

    def _connect(self) -> None:
        assert self._job
        os.chmod(shutil.copyfile(slurm_streams.__file__, self._job.enclosure.path(_STREAMS)), 0o644)
        if self._spec.engine == "app":
            self._tasks.append(SlurmTasks(self.context, self._job.enclosure, self._slurm.srun, self._become_user))
        super()._connect()

    def _admit_tasks(self) -> None:
        for tasks in self._tasks:
            tasks.admit(not (self._saver and self._saver.frozen))

    def _follow_suspension(self) -> None:
        """Without cgroups, Slurm suspends a job by stopping the processes that it knows."""
        suspended, cgroup = self._slurm.is_suspended(), self.context.cgroup
        if cgroup and not self._slurm.cgroup and self._saver and not (self._saver.frozen or self._saver.dumping):
            if suspended or self._suspended:
                (freezer.begin_freezing if suspended else freezer.thaw)(cgroup)
            self._suspended = suspended

    def _exited(self) -> None:
        """The command's end counts only while Slurm's job runs. After that, Slurm may have caused it."""
        assert self._job
        self.context.loop.unwatch(self._job.enclosure.ended)
        if not self._first:
            super()._exited()
            return

        def heard(standing: str) -> None:
            if standing == "gone":
                self.context.finish("stopped", reason=_TAKEN_BACK)
            elif self._job:
                super(SlurmWorkload, self)._exited()

        self._asker.start("ask", self._standing, heard)

    def _standing(self) -> object:
        assert self.context.config.socket
        # After a requeue, a node that returns may have Slurm kill the step. `nodemend run` then starts another.
        if self._slurm.restarts:
            time.sleep(STEP_KILLED_WITHIN)
            if not self._slurm.anchor_now():
                return "gone"
        socket, give_up = self.context.config.socket, time.monotonic() + CONTROLLER_PATIENCE
        while True:
            with contextlib.suppress(Unreachable):
                standing = ask_agent(socket, "slurm_standing", job=self._slurm.job, uid=self._slurm.uid)
                if standing != "unknown" or time.monotonic() > give_up:
                    return standing
            time.sleep(0.5)
