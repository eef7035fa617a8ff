"""For programs that write their own restart files. Only their directory is saved, so GPUs and RDMA are no obstacle."""

from __future__ import annotations

import time

from .....plugins.module_utils import processes
from .....plugins.module_utils.errors import NodemendError
from .base import Engine


class App(Engine):
    def restart_command(self, command: list[str]) -> list[str]:
        return ["/bin/sh", "-c", self.spec.restart] if self.spec.restart else command

    def announce(self) -> None:
        if not self.spec.signal or self.rank:
            return
        listeners = self._listeners(self.spec.signal)
        if not listeners:
            raise NodemendError(f"no process of the job handles signal {self.spec.signal}, which would kill it")
        for process in listeners:
            processes.send(process, self.spec.signal)
        time.sleep(self.spec.signal_wait)

    def _listeners(self, number: int) -> list[processes.Process]:
        """The topmost processes that handle the signal. `mpirun` is one, and passes it on to its ranks."""
        members = self.job_processes()
        handling = [process for process in members if _handles(process, number)]
        covered = set(processes.below(members, [process.pid for process in handling]))
        return [process for process in handling if process not in covered]


def _handles(process: processes.Process, number: int) -> bool:
    _, found, rest = processes.content(process.pid, "status").partition(b"\nSigCgt:")
    return bool(found and int(rest.split(None, 1)[0], 16) >> (number - 1) & 1)


ENGINE = App
