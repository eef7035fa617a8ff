"""A site's rule about the firmware's tables, such as the BIOS version or the speed of the memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Optional

from ...errors import NodemendError
from ...units import Duration
from ..base import Check, Outcome
from ..commands import run_command
from ..host import Host
from ..patterns import Pattern, Patterns, unmet

_SECTION = re.compile(r"^Handle \w+, DMI type (\d+).*\n(.+)\n((?:\t.*\n)*)", re.MULTILINE)


def flatten(report: str) -> Iterator[tuple[str, str, str]]:
    """Each line of dmidecode behind its headings, as `BIOS Information: Version: 2.1`, with its type and title."""
    for number, title, body in _SECTION.findall(report + "\n"):
        heading = ""
        for line in body.splitlines():
            if line.startswith("\t\t"):
                yield number, title, f"{title}: {heading} {line.strip()}"
            else:
                heading = line.strip()
                yield number, title, f"{title}: {heading}"


@dataclass(eq=False, repr=False)
class Dmi(Check):
    """`type` narrows it to the sections with that number or title."""

    KIND = "dmi"

    interval: Optional[Duration] = 3600.0
    passes: int = 1
    type: Optional[Pattern] = None
    contains: Patterns = ()
    program: str = "dmidecode"

    def validate(self) -> None:
        self.require("contains")

    def run(self, host: Host) -> Outcome:
        finished = run_command([self.program], self.timeout, host.stopping)
        rows = list(flatten(finished.output))
        if not rows:
            raise NodemendError(f"{self.program} shows no tables: {finished.errors.strip() or finished.summary()}")
        lines = [line for number, title, line in rows if not self.type or self.type(number) or self.type(title)]
        problem = unmet(self.contains, lines)
        return (
            Outcome("fail", f"the DMI table {problem}") if problem else Outcome("pass", "the DMI table is as expected")
        )
