"""A site's rule about processes: one that must run, must not, or must stay within limits."""

from __future__ import annotations

import pwd
import time
from dataclasses import dataclass
from typing import Optional

from ... import processes
from ...errors import NodemendError
from ...processes import TICKS, Process
from ...units import Duration, format_duration, format_size
from ..base import Check, Outcome
from ..host import Host
from ..patterns import Matcher, Pattern
from ..settings import Share, Space


def is_user(pattern: Matcher, uid: int) -> bool:
    """Whether the pattern fits the user's number or name."""
    found = pattern.finds(str(uid))
    if not found:
        try:
            found = pattern.finds(pwd.getpwuid(uid).pw_name)
        except KeyError:
            found = False
    return bool(found) != pattern.negated


def matching(host: Host, program: Matcher | None, command: Matcher | None = None) -> list[Process]:
    """`program` may fit a process's name or the first word of its command line."""
    return [
        process
        for (name, line), group in host.programs().items()
        if (not program or bool(program.finds(name) or program.finds(line.partition(" ")[0])) != program.negated)
        and (not command or command(line))
        for process in group
        if not process.kernel or all(_names_thread(pattern, name) for pattern in (program, command) if pattern)
    ]


def _names_thread(pattern: Matcher, name: str) -> bool:
    """`*auditd` is meant for a daemon in any directory, not for the kernel's `kauditd`."""
    loose = pattern.text.startswith(("*", "/")) and (
        pattern(name[1:]) or (pattern.text[0] == "*" and pattern(name[:-1]))
    )
    return not loose


@dataclass(eq=False, repr=False)
class ProcessRule(Check):
    """With no count and no limit, at least one such process must run."""

    KIND = "process"
    SWEEPS = 10

    program: Optional[Pattern] = None
    command: Optional[Pattern] = None
    user: Optional[Pattern] = None
    min_count: Optional[int] = None
    max_count: Optional[int] = None
    max_memory: Optional[Space] = None
    max_cpu: Optional[Share] = None
    max_cpu_time: Optional[Duration] = None

    def validate(self) -> None:
        if not (self.program or self.command or self.user or self._limited()):
            raise NodemendError("say which processes, with program, command or user")

    def _limited(self) -> bool:
        return any(limit is not None for limit in (self.max_count, self.max_memory, self.max_cpu, self.max_cpu_time))

    def run(self, host: Host) -> Outcome:
        found = matching(host, self.program, self.command)
        if self.max_memory or self.max_cpu is not None or self.max_cpu_time is not None:
            most = self.max_memory.of(host.memory("MemTotal")[0]) if self.max_memory else None
            uptime = time.clock_gettime(time.CLOCK_BOOTTIME)
            for process in found:
                if (excess := self._excess(process, most, uptime)) and self._owned(process):
                    return Outcome("fail", f"{process.label} {excess}")
            if self.min_count is None and self.max_count is None:
                return Outcome("pass", "no process is over the limit")
        found = [process for process in found if self._owned(process)]
        like = self.command or self.program
        what = "processes" + (f" like {like}" if like else "") + (f" of user {self.user}" if self.user else "")
        least = int(not self._limited()) if self.min_count is None else self.min_count
        if len(found) < least:
            return Outcome("fail", f"{len(found)} {what}, needs {least}")
        if self.max_count is not None and len(found) > self.max_count:
            return Outcome("fail", f"{len(found)} {what}, such as PID {found[0].pid}; allows {self.max_count}")
        return Outcome("pass", f"{len(found)} {what}")

    def _owned(self, process: Process) -> bool:
        return not self.user or ((uid := processes.owner(process.pid)) is not None and is_user(self.user, uid))

    def _excess(self, process: Process, max_rss: float | None, uptime: float) -> str | None:
        if max_rss is not None and process.rss >= max_rss:
            return f"holds {format_size(process.rss)}, and the limit is {format_size(max_rss)}"
        used = process.cpu / TICKS
        if self.max_cpu_time is not None and used >= self.max_cpu_time:
            return f"has used {format_duration(used)} of CPU, and the limit is {format_duration(self.max_cpu_time)}"
        # Over its whole life, as in ps. The first second says nothing.
        if self.max_cpu is not None and (share := used / max(uptime - process.start / TICKS, 1)) >= self.max_cpu:
            return f"uses {share:.0%} of a CPU, and the limit is {self.max_cpu:.0%}"
        return None
