"""Nagios-style checks: each executable in checks.d, or any plugin named in the settings."""

from __future__ import annotations

import os
import re
import stat
from dataclasses import dataclass, field, replace
from typing import Optional

from ...errors import NodemendError
from ...messages.health import Status
from ..base import Check, Outcome
from ..commands import run_command
from ..host import Host, entries
from ..settings import Words

_STATUS: dict[int, Status] = {0: "pass", 1: "warn", 2: "fail"}
_LITTER = ("~", ".bak", ".orig", ".swp", ".disabled", ".rpmnew", ".rpmsave", ".dpkg-old", ".dpkg-new", ".dpkg-dist")
_NUMBER = r"-?(?:\d{1,30}(?:\.\d+)?|\.\d+)(?:[eE](?:-\d+|\+?\d\d?))?(?!\d)"
_PERFORMANCE = re.compile(rf"(?:^|\s)(?:'([^'=]{{1,64}})'|([^\s'=]{{1,64}}))=({_NUMBER})", re.ASCII)
MAX_MEASUREMENTS = 32


@dataclass(eq=False, repr=False)
class Script(Check):
    """Exit 0 passes, 1 warns, 2 fails, and anything else does not know."""

    KIND = "script"

    command: Optional[Words] = None
    _members: dict[str, Check] = field(default_factory=dict, init=False)

    def is_family(self) -> bool:
        return self.command is None

    def facts(self) -> dict[str, str]:
        return {"path": self.command[0]} if self.command and len(self.command) == 1 else {}

    def members(self, host: Host) -> dict[str, Check]:
        found = {}
        for file in entries(host.checks_dir) if host.checks_dir else ():
            path = os.path.abspath(f"{host.checks_dir}/{file}")
            wanted = file.isprintable() and not file.startswith(".") and not file.endswith(_LITTER)
            if wanted and os.access(path, os.X_OK) and os.path.isfile(path):
                name = f"checks.d/{file}" if file in host.configured else file
                found[name] = self._members.get(name) or replace(self, command=(path,))
        self._members = found
        return found

    def rest(self, took: float) -> float:
        """A site's script may be dear, and then must not run all the time."""
        return took * 10 if took > 1 else 0

    def run(self, host: Host) -> Outcome:
        assert self.command
        program = self.command[0]
        if os.path.isabs(program) and os.stat(program).st_mode & stat.S_IWOTH:
            raise NodemendError(f"{program} was not run, because anyone may write to it; use chmod o-w")
        try:
            finished = run_command(self.command, self.timeout, host.stopping, cwd="/", environment=host.variables())
        except FileNotFoundError:
            raise NodemendError(f"cannot run {program}: it, or the interpreter on its #! line, is missing") from None
        text, _, performance = finished.summary().partition("|")
        figures = _PERFORMANCE.findall(performance[:4096])[:MAX_MEASUREMENTS]
        measured = {quoted or bare: float(value) for quoted, bare, value in figures}
        status = _STATUS.get(finished.status, "unknown")
        if not text.strip() or not 0 <= finished.status <= 3:
            text = f"{self.name} {finished.ending()}" + (f": {text}" if text else "")
        return Outcome(status, text.strip(), measured)
