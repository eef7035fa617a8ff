"""A site's rule about a command: how it exits and what it prints."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Optional

from ..base import Check, Outcome
from ..commands import run_command
from ..host import Host
from ..patterns import Patterns, unmet
from ..settings import Words


@dataclass(eq=False, repr=False)
class Command(Check):
    """`status: null` accepts any exit status. `output` is matched against both output streams."""

    KIND = "command"
    SWEEPS = 10

    on_timeout: Literal["fail", "unknown"] = "fail"
    command: Words = ()
    status: Optional[int] = 0
    output: Patterns = ()

    def validate(self) -> None:
        self.require("command")

    def run(self, host: Host) -> Outcome:
        shown = self.command[2] if self.command[:2] == ("/bin/sh", "-c") else " ".join(self.command)
        try:
            finished = run_command(self.command, self.timeout, host.stopping, cwd="/", environment=host.variables())
        except (FileNotFoundError, PermissionError) as error:
            return Outcome("fail", f"cannot run {self.command[0]}: {error.strerror}")
        if finished.status < 0:
            return Outcome("unknown", f"`{shown}` {finished.ending()}")
        if self.status is not None and finished.status != self.status:
            said = f": {finished.summary()}" if finished.summary() else ""
            return Outcome("fail", f"`{shown}` {finished.ending()}, expected {self.status}{said}")
        if problem := unmet(self.output, finished.output.splitlines() + finished.errors.splitlines()):
            return Outcome("fail", f"the output of `{shown}` {problem}")
        return Outcome("pass", f"`{shown}` did as expected")
