"""An enclosure whose processes keep the host's PIDs, for an engine that knows no others."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from ....plugins.module_utils import processes, state_file
from ....plugins.module_utils.recovery.kill import end_processes
from .. import kernel
from ..launcher.programs.wire import shell_status
from .detached import detach
from .enclosure import Enclosure
from .view import VAULT


class HostPidEnclosure(Enclosure):
    """With no PID 1 to adopt the job's processes, a keeper does. It lives for as long as any of them."""

    def _birthplace(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def start(self, spawn: Callable[[], object]) -> None:
        def adopt() -> None:
            kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)
            state_file.save(self._keeper_file, processes.read(os.getpid()))
            self.call(spawn, in_cgroup=True)

        detach(adopt, lambda _: self._reap())

    def members(self) -> list[processes.Process]:
        recorded = state_file.load(list, self._keeper_file)
        keeper = processes.Process(*recorded) if recorded else None
        return list(processes.descendants(keeper.pid)) if keeper and processes.alive(keeper) else []

    def close(self) -> None:
        if holder := self._holder:
            end_processes(self.members, 0)
            end_processes(lambda: [holder], 0)
        super().close()

    @property
    def _keeper_file(self) -> str:
        return self.path(f"{VAULT}/keeper")

    def _reap(self) -> None:
        """The launcher adopts orphans itself, so it is the first to end here."""
        kernel.close_all_but()
        with contextlib.suppress(ChildProcessError):
            status = shell_status(os.waitstatus_to_exitcode(os.wait()[1]))
            if self._holder and processes.alive(self._holder):
                with open(f"/proc/{self.pid}/fd/{self._ending}", "wb") as ended:
                    ended.write(bytes([status]))
            while os.wait():
                pass
