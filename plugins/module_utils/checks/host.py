"""The machine as the checks see it. Whatever several checks need is read once."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Container
from dataclasses import dataclass

from .. import processes
from ..processes import Process
from .mount_table import MountTable
from .space_use import Unit, Use


@dataclass(frozen=True)
class JobView:
    """What the checks need to know of the node's jobs."""

    live: frozenset[str] = frozenset()
    """JOB.ATTEMPT of each attempt whose supervisor has not finished, and the id of each Slurm job."""
    survivors: tuple[int, ...] = ()
    """The PIDs that outlived a supervisor's SIGKILL."""
    cgroup: str | None = None
    """The directory that holds the attempts' cgroups."""


def read_text(path: str) -> str:
    """A small file of /proc or /sys, at a third of the cost of `open`."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 32768).decode(errors="replace").strip()
    finally:
        os.close(descriptor)


def read_optional(path: str) -> str:
    """The same, or nothing where the kernel lacks the file or has no value for it."""
    try:
        return read_text(path)
    except OSError:
        return ""


def entries(directory: str) -> list[str]:
    """The names in a directory that this machine may not have."""
    try:
        return sorted(os.listdir(directory))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _command_line(process: Process) -> str:
    # Reading the memory of a process that is stuck on storage can hang the reader too.
    if process.kernel or process.state == "D":
        return process.name
    return read_optional(f"/proc/{process.pid}/cmdline")[:4096].replace("\0", " ").strip() or process.name


class Host:
    """`root` is put before /proc, /sys and /etc, so that a recorded tree can stand in for hardware."""

    def __init__(
        self,
        *,
        state_dir: str | None = None,
        scratch_dir: str | None = None,
        checks_dir: str | None = None,
        jobs: Callable[[], JobView] = JobView,
        standalone: bool = False,
        root: str = "",
    ) -> None:
        self.state_dir, self.scratch_dir, self.checks_dir = state_dir, scratch_dir, checks_dir
        self.jobs = jobs
        self.standalone = standalone
        """One sweep outside the agent, which reads the agent's state and writes none."""
        self.root = root
        self.mounts = MountTable(f"{root}/proc/self/mountinfo")
        self.name = ""
        self.configured: frozenset[str] = frozenset()
        """The names of the checks in the settings."""
        self.stopping = threading.Event()
        self.last_job = float("-inf")
        """When a job last ended, on the monotonic clock."""
        self.booted_at: float | None = None
        """When this host booted, by the server's clock, once the server has answered."""
        self.look_again: Callable[[Container[str]], None] = lambda kinds: None
        """Has the next sweep run the checks of these kinds."""
        self.space_holders: dict[int, tuple[float, Unit, list[Use]]] = {}
        """When whom was last found to fill a file system, by its device."""
        self._commands: dict[tuple[int, int, str, int], str] = {}
        self._commands_until = 0.0
        self._kernel_threads: dict[int, Process] = {}
        self._kernel_threads_until = 0.0
        self._scan: list[Process] | None = None
        self._lines: dict[tuple[str, str], list[Process]] | None = None
        self._scanning = threading.Lock()

    def new_sweep(self) -> None:
        """Forget what was read for the last one."""
        self._scan = self._lines = None

    def processes(self) -> list[Process]:
        """Every process, scanned once a sweep."""
        with self._scanning:
            scan = self._scan = self._scan or self._rescan()
        return scan

    def _rescan(self) -> list[Process]:
        """A node with hundreds of CPUs has thousands of kernel threads, which are not worth reading each time."""
        known, now = self._kernel_threads, time.monotonic()
        if now > self._kernel_threads_until:
            known, self._kernel_threads_until = {}, now + 600
        scan = [process for pid in processes.pids() if (process := known.get(pid) or processes.read(pid))]
        self._kernel_threads = {process.pid: process for process in scan if process.kernel}
        return scan

    def programs(self) -> dict[tuple[str, str], list[Process]]:
        """The living processes by name and command line. A line is read again if its process has run, or is old."""
        if (lines := self._lines) is None:
            known, now = self._commands, time.monotonic()
            if now > self._commands_until:
                known, self._commands_until = {}, now + 60
            lines, commands = {}, {}
            for process in self.processes():
                key = (process.pid, process.start, process.name, process.cpu)
                if (command := known.get(key)) is None:
                    command = _command_line(process)
                if not process.dead:
                    commands[key] = command
                    lines.setdefault((process.name, command), []).append(process)
            self._lines, self._commands = lines, commands
        return lines

    def variables(self) -> dict[str, str]:
        """What a site's command sees besides PATH."""
        return {"HOME": os.environ.get("HOME", "/"), "NODEMEND_NODE": self.name}

    def memory(self, *keys: str) -> list[int]:
        """These lines of /proc/meminfo, in bytes."""
        text = "\n" + read_text(f"{self.root}/proc/meminfo")
        return [int(text.partition(f"\n{key}:")[2].split(None, 1)[0]) * 1024 for key in keys]

    def busy(self, within: float = 0) -> bool:
        """Whether a job runs, or ran in the last so many seconds."""
        return bool(self.jobs().live) or time.monotonic() - self.last_job < within
