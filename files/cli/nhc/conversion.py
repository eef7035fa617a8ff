"""A whole nhc.conf: targets, variables and checks, line by line."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ....plugins.module_utils.checks.catalog import MAX_CHECKS, parse_check
from ....plugins.module_utils.errors import NodemendError
from .arguments import Arguments, Settings, pattern
from .families import CONVERTERS
from .shell import split

MAX_LINE = 65536
_ASSIGNMENT = re.compile(r"(?:export\s+|declare\s+(?:-x\s+)?)?([A-Za-z_]\w*)=")
_HINTS = {
    "check_ps_unauth_users": "the check leftovers and the module orphans find processes that no job owns",
    "check_ps_userproc_lineage": "the check leftovers and the module orphans find processes that no job owns",
    "check_ps_mem": "check_ps_physmem, which counts resident memory, has one",
    **{f"check_all_fs_{what}": f"name each with check_fs_{what}" for what in ("used", "ifree", "iused", "inodes")},
}


@dataclass
class Line:
    """What became of one line."""

    number: int
    text: str
    checks: dict[str, Settings] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problem: str = ""
    """Why it is not converted."""


class _Variables:
    """A value is known to a line if the last assignment before it reaches all hosts, or has that line's target."""

    def __init__(self) -> None:
        self._values: dict[str, tuple[str, str | None]] = {}
        self._spoilt: set[str] = set()
        self.unused: dict[str, Line] = {}

    def assign(self, name: str, target: str, value: str | None) -> None:
        self._values[name] = target, value
        self._spoilt.discard(name)

    def spoil(self, name: str, target: str) -> None:
        """The line that sets it could not be converted."""
        self.assign(name, target, None)
        self._spoilt.add(name)

    def is_spoilt(self, name: str) -> bool:
        return name in self._spoilt

    def value(self, name: str, target: str) -> str:
        if name not in self._values:
            raise NodemendError(f"${name} is not set in this file")
        reach, value = self._values[name]
        self.unused.pop(name, None)
        if value is None or reach not in ("*", target):
            raise NodemendError(f"${name} differs from host to host, or comes from outside this file")
        return value


def convert(text: str) -> list[Line]:
    """Every line that is neither empty nor a comment."""
    lines, variables, total = [], _Variables(), 0
    for number, raw in enumerate(text.split("\n"), 1):
        if (stripped := raw.strip()) and not stripped.startswith("#"):
            lines.append(line := Line(number, stripped))
            try:
                _convert_line(line, variables)
            except NodemendError as error:
                line.checks, line.notes, line.problem = {}, [], str(error)
            if (total := total + len(line.checks)) > MAX_CHECKS:
                raise NodemendError(f"line {number} brings the checks past {MAX_CHECKS}, which is the limit")
    for name, line in variables.unused.items():
        line.notes.append(f"{name} is a setting of NHC's own, or is never used, and is left out")
    return lines


def _convert_line(line: Line, variables: _Variables) -> None:
    if len(line.text) > MAX_LINE:
        raise NodemendError(f"it is longer than {MAX_LINE} characters")
    target, separator, command = (part.strip() for part in line.text.partition("||"))
    if not (separator and target and command):
        raise NodemendError("it is not of the form TARGET || CHECK")
    if assignment := _ASSIGNMENT.match(command):
        _assign(line, assignment[1], target, command[assignment.start(1) :], variables)
        return
    name, *words = split(command, lambda variable: variables.value(variable, target)) or [""]
    if name not in CONVERTERS:
        advice = _HINTS.get(name, "put it in a script in checks.d")
        raise NodemendError(f"{name[:60] or 'an empty check'} has no counterpart; {advice}")
    given = Arguments(words)
    converted = list(CONVERTERS[name](given))
    for index, settings in enumerate(converted, 1):
        settings["hosts"] = None if target == "*" else pattern(target)
        kept = {key: value for key, value in settings.items() if value not in (None, "", [])}
        key = f"{name.removeprefix('check_')}-{line.number}" + (f".{index}" if len(converted) > 1 else "")
        parse_check(key, kept, "")
        line.checks[key] = kept
    line.notes = given.notes


def _assign(line: Line, name: str, target: str, command: str, variables: _Variables) -> None:
    """A value that comes from outside the file is a problem only for the lines that use it."""
    unknown = []

    def value(variable: str) -> str:
        try:
            return variables.value(variable, target)
        except NodemendError:
            if variables.is_spoilt(variable):
                raise
            unknown.append(variable)
            return "1"

    try:
        words = split(command, value)
    except NodemendError:
        variables.spoil(name, target)
        raise
    if not all(map(_ASSIGNMENT.match, words)):
        raise NodemendError("it sets a variable for one command; put the line in a script in checks.d")
    for word in words:
        name, _, text = word.partition("=")
        variables.assign(name, target, None if unknown else text)
        variables.unused[name] = line
