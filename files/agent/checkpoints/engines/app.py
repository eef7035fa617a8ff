"""For programs that write their own restart files. Only their directory is saved, so GPUs and RDMA are no obstacle."""

from __future__ import annotations

import contextlib
import os
import time

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import NodemendError
from ... import cgroups
from .. import freezer
from .base import Engine


class App(Engine):
    def restart_command(self, command: list[str]) -> list[str]:
        return ["/bin/sh", "-c", self.spec.restart] if self.spec.restart else command

    def announce(self) -> None:
        if not self.spec.signal:
            return
        listeners = self._listeners(self.spec.signal)
        if not listeners and not self.rank:
            raise NodemendError(f"no process of the job handles signal {self.spec.signal}, which would kill it")
        for process in listeners:
            processes.send(process, self.spec.signal)
        time.sleep(self.spec.signal_wait if listeners else 0)

    def freeze(self) -> None:
        for cgroup in self._cgroups():
            freezer.freeze(cgroup)

    def thaw(self) -> None:
        for cgroup in self._cgroups():
            with contextlib.suppress(FileNotFoundError):
                freezer.thaw(cgroup)

    def _cgroups(self) -> set[str]:
        """A task of Slurm's real srun lies below the cgroup that Slurm made for it, in one that is named like ours."""
        ending = os.path.join("/", *self.cgroup.split("/")[-2:])
        paths = (processes.content(each.pid, "cgroup").rpartition(b"0::")[2] for each in self.enclosure.members())
        found = (cgroups.locate(os.fsdecode(path).strip()) for path in set(paths))
        return {self.cgroup, *(cgroup for cgroup in found if cgroup and cgroup.endswith(ending))}

    def _listeners(self, number: int) -> list[processes.Process]:
        """The topmost processes that handle the signal. `mpirun` is one, and passes it on to its ranks.

        On the other nodes, that leaves the tasks of Slurm's real srun.
        """
        members = self.job_processes()
        if self.rank:
            everyone = self.enclosure.members()
            launched = set(processes.below(everyone, [each.pid for each in everyone if each not in members]))
            members = [each for each in members if each not in launched]
        handling = [process for process in members if _handles(process, number)]
        covered = set(processes.below(members, [process.pid for process in handling]))
        return [process for process in handling if process not in covered]


def _handles(process: processes.Process, number: int) -> bool:
    _, found, rest = processes.content(process.pid, "status").partition(b"\nSigCgt:")
    return bool(found and int(rest.split(None, 1)[0], 16) >> (number - 1) & 1)


ENGINE = App
