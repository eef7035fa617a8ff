"""The namespaces in which one node runs its part of a checkpointed job.

An enclosure is built afresh for each attempt and is no part of a checkpoint. CRIU works inside it and saves only
processes, so a job can move between nodes whose mounts and networks differ.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NoReturn, TypeVar

from ....plugins.module_utils import processes
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.processes import SYSTEM_PATH
from .. import cgroups, kernel
from ..launcher.programs.wire import shell_status
from .task import Task, as_error, reset_signals
from .view import View, enter

T = TypeVar("T")
ROOT_PID = 1000
"""The job's first process. Lower numbers are left to the programs that restore it."""
_READY = b"\0"
_LAST_PID = "/proc/sys/kernel/ns_last_pid"
_CLOCKS = {"monotonic": time.CLOCK_MONOTONIC, "boottime": time.CLOCK_BOOTTIME}


class Enclosure:
    """Made by a root process with one thread, and gone with it. Forked tasks may call any method but `close`.

    With `hosts` (names to addresses), it has a network, IPC objects and clocks of its own, and is called `hostname`.
    """

    def __init__(
        self,
        view: View,
        cgroup: str | None,
        *,
        confined: bool = True,
        hosts: dict[str, str] | None = None,
        hostname: str = "",
    ) -> None:
        self.view = view
        self.cgroup = cgroup
        """The directory of the cgroup that holds the job's processes and nothing else."""
        self._kinds = ["net", "uts", "ipc"] if hosts else []
        if hosts and os.path.exists("/proc/self/ns/time"):
            self._kinds.append("time")
        self._built, built = os.pipe()
        self.ended, ended = os.pipe()
        """Readable when the job's first process has ended."""
        self._ending = ended
        with self._birthplace():
            self.pid = os.fork()
            if not self.pid:
                self._hold(built, ended, confined, hosts, hostname)
        os.close(built)
        os.close(ended)
        self._holder = processes.read(self.pid)

    def _birthplace(self) -> contextlib.AbstractContextManager[None]:
        return _children_in(None)

    def _hold(self, built: int, ended: int, confined: bool, hosts: dict[str, str] | None, hostname: str) -> NoReturn:
        """Be PID 1: build the view, then reap, and tell how the job ended."""
        try:
            reset_signals()
            kernel.close_all_but(built, ended)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
            enter(self.view, confined=confined, hosts=hosts)
            if hosts:
                kernel.unshare(*self._kinds)
                socket.sethostname(hostname)
            # Only now, because a change of user id clears it. Had the parent died, the write below would fail.
            kernel.prctl(kernel.PR_SET_PDEATHSIG, signal.SIGKILL)
            os.write(built, _READY)
            kernel.close_all_but(ended)
            while signal.sigwait([signal.SIGCHLD]):
                with contextlib.suppress(ChildProcessError):
                    while (child := os.waitpid(-1, os.WNOHANG))[0]:
                        if child[0] == ROOT_PID:
                            os.write(ended, bytes([shell_status(os.waitstatus_to_exitcode(child[1]))]))
        except Exception as error:
            os.write(built, os.fsencode(str(as_error(error))))
        finally:
            os._exit(1)

    def wait_until_built(self) -> None:
        """Call it once, before anything else."""
        answer = os.read(self._built, 8192)
        if answer != _READY:
            raise NodemendError(os.fsdecode(answer) or "the job's enclosure was killed")

    def exit_code(self) -> int | None:
        """Blocks until `ended` is readable. None if the enclosure itself was killed."""
        status = os.read(self.ended, 1)
        return status[0] if status else None

    def close(self) -> None:
        """The kernel kills everything inside, frozen or not."""
        if self._holder:
            processes.send(self._holder, signal.SIGKILL)
            self._holder = None
            os.close(self._built)
            os.close(self.ended)

    def path(self, inside: str) -> str:
        """How root, outside, reaches a path that the job cannot change."""
        return f"/proc/{self.pid}/root{inside}"

    def namespace(self, kind: str) -> str:
        return f"/proc/{self.pid}/ns/{'time_for_children' if kind == 'time' else kind}"

    def members(self) -> list[processes.Process]:
        """The job's processes, parents first, by the PIDs that they have outside."""
        return list(processes.descendants(self.pid))

    def call(self, work: Callable[[], T], *, in_cgroup: bool = False) -> T:
        """Do something inside, as root."""

        def inside() -> T:
            self._enter(in_cgroup)
            return work()

        with _children_in(self.namespace("pid")):
            task = Task(inside)
        return task.result()

    def change_mounts(self, work: Callable[[], T]) -> T:
        """Do something in the view alone, as root. Unlike `call`, it may come before `set_clocks`."""

        def inside() -> T:
            kernel.setns(os.open(self.namespace("mnt"), os.O_RDONLY))
            return work()

        with _children_in(self.namespace("pid")):
            task = Task(inside)
        return task.result()

    def call_as_user(self, work: Callable[[], T]) -> T:
        def as_user() -> T:
            self.view.account.become()
            return work()

        return self.call(as_user)

    def run(
        self,
        command: Sequence[str],
        *,
        environment: dict[str, str] | None = None,
        capabilities: int = 0,
        in_cgroup: bool = False,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stdout: IO[bytes] | int = subprocess.PIPE,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a program inside, as the job's user, to its end. `capabilities` is a mask of those that it keeps."""

        def prepare() -> None:
            self._enter(in_cgroup)
            kernel.prctl(kernel.PR_SET_KEEPCAPS, 1)
            self.view.account.become()
            if capabilities:
                kernel.keep_capabilities(capabilities)
            kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)

        with _children_in(self.namespace("pid")):
            return subprocess.run(
                command,
                env={"PATH": SYSTEM_PATH, **(environment or {})},
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                pass_fds=pass_fds,
                preexec_fn=prepare,
                check=False,
            )

    def start(self, spawn: Callable[[], object]) -> None:
        """Start the job. `spawn` is called inside, as root, and must fork exactly once, for the job's first process."""

        def first() -> None:
            kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
            _set_last_pid(ROOT_PID - 1)
            spawn()

        self.call(first, in_cgroup=True)

    def reserve_low_pids(self) -> None:
        """After a restore: keep the job's new processes off the numbers that the next restore will use."""
        self.call(lambda: _set_last_pid(ROOT_PID))

    def clocks(self) -> dict[str, int]:
        """What the job's clocks that never jump show now, in nanoseconds."""
        now = {name: time.clock_gettime_ns(clock) for name, clock in _CLOCKS.items()}
        if "time" in self._kinds:
            for line in processes.content(self.pid, "timens_offsets").decode().splitlines():
                name, seconds, nanoseconds = line.split()
                now[name] += int(seconds) * 10**9 + int(nanoseconds)
        return now

    def set_clocks(self, clocks: dict[str, int]) -> None:
        """Make them go on from these values. Possible only before anything has run inside."""
        if "time" in self._kinds:
            offsets = {name: divmod(clocks[name] - time.clock_gettime_ns(c), 10**9) for name, c in _CLOCKS.items()}
            with open(f"/proc/{self.pid}/timens_offsets", "w", encoding="ascii") as file:
                file.writelines(f"{name} {whole} {rest}\n" for name, (whole, rest) in offsets.items())

    def _enter(self, in_cgroup: bool) -> None:
        if in_cgroup and self.cgroup:
            cgroups.write(self.cgroup, "cgroup.procs", 0)
        for descriptor in [os.open(self.namespace(kind), os.O_RDONLY) for kind in (*self._kinds, "mnt")]:
            kernel.setns(descriptor)
            os.close(descriptor)


@contextlib.contextmanager
def _children_in(namespace: str | None) -> Iterator[None]:
    """Fork into that PID namespace, or into a new one."""
    with open("/proc/self/ns/pid", "rb") as own:
        if namespace:
            with open(namespace, "rb") as other:
                kernel.setns(other.fileno())
        else:
            kernel.unshare("pid")
        try:
            yield
        finally:
            kernel.setns(own.fileno())


def _set_last_pid(pid: int) -> None:
    with open(_LAST_PID, "w", encoding="ascii") as file:
        file.write(str(pid))
