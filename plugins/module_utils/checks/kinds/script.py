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
_NUMBER = r"-?(?:\d{1,30}(?:[.,]\d+)?|\.\d+)(?:[eE](?:-\d+|\+?\d\d?))?(?!\d)"
_FIGURE = re.compile(rf"(?:'((?:[^'\n]|''){{1,1024}})'|([^\s'=]+))=(?:({_NUMBER})|U)\S*|\S+", re.ASCII)
MAX_MEASUREMENTS = 256
MAX_LABEL = 256
MAX_FIGURES_TEXT = 1 << 16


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
        text, _, first = finished.summary().partition("|")
        measured, dropped = _figures(first + "\n" + finished.output.strip().partition("\n")[2].partition("|")[2])
        status = _STATUS.get(finished.status, "unknown")
        if not text.strip() or not 0 <= finished.status <= 3:
            text = f"{self.name} {finished.ending()}" + (f": {text}" if text else "")
        return Outcome(status, f"{text.strip()[:300]} ({dropped})" if dropped else text.strip(), measured)


def _figures(text: str) -> tuple[dict[str, float], str]:
    """The measurements in a plugin's performance data, and what had to be left out. `U` stands for no value."""
    measured: dict[str, float] = {}
    reasons = [f"only {MAX_FIGURES_TEXT} characters of them are read"] * (len(text) > MAX_FIGURES_TEXT)
    for match in _FIGURE.finditer(text[:MAX_FIGURES_TEXT]):
        label = (match[1] or "").replace("''", "'") or match[2]
        if not label:
            reasons += [f"{match[0][:40]!r} is not of the form label=number"] * ("=" in match[0])
        elif len(label) > MAX_LABEL:
            reasons.append(f"a label may have {MAX_LABEL} characters")
        elif len(measured) >= MAX_MEASUREMENTS:
            reasons.append(f"a check may have {MAX_MEASUREMENTS}")
        elif match[3]:
            measured.setdefault(label, float(match[3].replace(",", ".")))
    return measured, f"figures left out: {'; '.join(list(dict.fromkeys(reasons))[:3])}" if reasons else ""
