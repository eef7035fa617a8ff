"""Lets a job on the host's network use Slurm's real srun: starts a stand-in in the enclosure for each of its tasks."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
import shutil
import socket
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.local_socket import at_path
from .. import cgroups, kernel, slurm_place
from ..checkpoints.enclosure import Enclosure
from ..checkpoints.view import KIT
from ..launcher.kit import PYTHON
from . import slurm_step
from .context import Context

log = logging.getLogger(__name__)
_REAL = f"{KIT}/real-srun"


@dataclass(eq=False)
class _Task:
    connection: socket.socket
    process: processes.Process
    parent: str | None
    """The cgroup that Slurm has made for it, or for its whole step."""
    cgroup: str | None
    """The stand-in's own. It lies below, so that the task's limits hold."""


class SlurmTasks:
    def __init__(self, context: Context, enclosure: Enclosure, srun: str, become_user: Callable[[], None]) -> None:
        assert context.config.socket
        self._context, self._enclosure, self._become_user = context, enclosure, become_user
        # The same on every node.
        self._directory = os.path.join(os.path.dirname(context.config.socket), f"step.{context.assignment.name}")
        self._script = os.path.join(self._directory, slurm_step.SCRIPT)
        self._listener = socket.socket(socket.AF_UNIX)
        self._ending: list[_Task] = []
        self._running: dict[int, _Task] = {}
        self._install(context.config.socket)
        enclosure.call(lambda: self._take_the_place_of(srun))
        self.admit(True)

    def admit(self, wanted: bool) -> None:
        """Take new tasks, or have them wait. None may start while the job is frozen."""
        self._context.loop.unwatch(self._listener.fileno())
        if wanted:
            self._context.loop.watch(self._listener.fileno(), self._accept)

    def tick(self) -> None:
        """Clear the cgroups of ended tasks, and only then let Slurm see them end."""
        for task in list(self._ending):
            if task.parent and task.cgroup:
                with contextlib.suppress(OSError):
                    cgroups.write(task.cgroup, "cgroup.kill", 1)
                slurm_place.remove_cgroups(task.parent, task_has_ended=not processes.alive(task.process))
            if not (task.cgroup and os.path.exists(task.cgroup)):
                self._ending.remove(task)
                # Processes that the supervisor has forked may hold it too.
                with task.connection, contextlib.suppress(OSError):
                    task.connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Call it once the enclosure is gone."""
        self.admit(False)
        self._listener.close()
        shutil.rmtree(self._directory, ignore_errors=True)

        def cleared() -> bool:
            self.tick()
            return not (self._running or self._ending)

        self._context.loop.run_until(cleared, 5)

    def _install(self, agent_socket: str) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
        os.mkdir(self._directory)
        program = shutil.copyfile(slurm_step.__file__, f"{self._script}.py")
        with open(self._script, "w", encoding="utf-8") as file:
            file.write(f'exec {shlex.join([PYTHON, "-ISB", program, agent_socket])} "$@"\n')
        address = os.path.join(self._directory, slurm_step.SOCKET)
        at_path(self._listener.bind, address)
        os.chown(address, self._context.assignment.uid, -1)
        for path, mode in ((program, 0o644), (self._script, 0o644), (address, 0o600), (self._directory, 0o755)):
            os.chmod(path, mode)
        self._listener.listen(1024)

    def _take_the_place_of(self, srun: str) -> None:
        """Inside. The launcher's own commands give way to Slurm's, and `srun` is ours by whatever path it is found."""
        for name in os.listdir(f"{KIT}/bin"):
            os.unlink(f"{KIT}/bin/{name}")
        with open(f"{KIT}/bin/srun", "w", encoding="utf-8") as file:
            os.fchmod(file.fileno(), 0o755)
            file.write(f'#!/bin/sh\nexec /bin/sh {shlex.quote(self._script)} srun {_REAL} "$@"\n')
        os.close(os.open(_REAL, os.O_CREAT))
        kernel.mount(srun, _REAL, flags=kernel.MS_BIND)
        kernel.mount(f"{KIT}/bin/srun", srun, flags=kernel.MS_BIND)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid != self._context.assignment.uid or not (process := processes.read(pid)):
            connection.close()
            return
        parent, name = slurm_place.task_cgroup(pid), self._context.assignment.name
        task = _Task(connection, process, parent, parent and f"{parent}/{slurm_place.OURS}/{pid}/{name}/job")
        ended, held = os.pipe()
        self._running[ended] = task
        self._context.loop.watch(ended, lambda: self._end(ended))
        try:
            self._start(task, held)
        except (NodemendError, OSError) as error:
            log.warning("attempt %s: cannot start a task of srun: %s", self._context.assignment.name, error)
        finally:
            os.close(held)

    def _start(self, task: _Task, held: int) -> None:
        """`held` stays open for as long as the stand-in lives."""
        cgroup = task.cgroup or self._context.cgroup
        assert cgroup
        os.makedirs(cgroup, exist_ok=True)

        def spawn() -> None:
            os.write(members.fileno(), b"0")
            kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
            subprocess.Popen(
                ["/bin/sh", self._script, "stand-in", str(held)],
                env={},
                cwd="/",
                stdin=task.connection.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[held],
                start_new_session=True,
                preexec_fn=self._become_user,
            )

        with open(os.path.join(cgroup, "cgroup.procs"), "wb") as members:
            self._enclosure.call(spawn)

    def _end(self, ended: int) -> None:
        self._context.loop.unwatch(ended)
        os.close(ended)
        self._ending.append(self._running.pop(ended))
        self.tick()
