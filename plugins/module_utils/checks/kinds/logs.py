"""The kernel log and the journal. Each line is judged once, also over restarts and reboots."""

from __future__ import annotations

import os
import re
import stat
import time
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Optional

from ...errors import NodemendError
from ...units import Duration, format_duration
from ..base import Check, Outcome
from ..host import Host
from ..log_rules import JOURNAL, KERNEL, Classifier, SiteRule, Table, part_of
from ..log_sources import KernelRing, Line, read_file, read_journal
from ..memo import Memo
from ..settings import Path

KMSG = "/dev/kmsg"
_PROBES = ("mount", "disk", "io", "network", "infiniband", "processes", "service", "gpu", "ecc")
EVENT_SECONDS = 5.0
"""The lines of one event come within this time."""
MAX_HELD = 4
"""Messages kept for each part of the node."""
_DEVICE = re.compile(r"\b(?:[sv]d[a-z]+|nvme\d+|md\d+|dm-\d+|MC\d+|[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})")


@dataclass
class _Held:
    """A line with the verdict `gate`."""

    rule: str
    message: str

    def subject(self) -> tuple[str, list[str]]:
        return self.rule, _DEVICE.findall(self.message)[:1]


@dataclass
class _Place:
    """How far a log has been read, and what it has shown."""

    cursor: str = ""
    rule: str = ""
    message: str = ""
    """The first line with the verdict `gate` that has not been cleared."""
    later: list[_Held] = field(default_factory=list)
    repeats: dict[str, list[float]] = field(default_factory=dict)
    """When each rule's latest events began."""

    def held(self) -> list[_Held]:
        return [_Held(self.rule, self.message), *self.later] if self.message else []

    def keep(self, held: list[_Held]) -> None:
        first, *self.later = held or [_Held("", "")]
        self.rule, self.message = first.rule, first.message

    def hold(self, line: _Held) -> None:
        """Add a line, unless it says the same of the same device as an earlier one."""
        kin = [each.subject() for each in self.held() if part_of(each.rule) == part_of(line.rule)]
        if line.subject() not in kin and len(kin) < MAX_HELD:
            self.keep([*self.held(), line])

    def clear(self) -> None:
        """Forget the part that the first line is about. A fault of another part needs a `clear` of its own."""
        part = part_of(self.rule)
        self.repeats = {rule: times for rule, times in self.repeats.items() if self.message and part_of(rule) != part}
        self.keep([line for line in self.held() if part_of(line.rule) != part])

    def summary(self) -> str:
        """Each held line, those of other parts before the echoes of the first."""
        others = [line.message[:140] for line in self.later if part_of(line.rule) != part_of(self.rule)]
        same = [line.message[:140] for line in self.later if part_of(line.rule) == part_of(self.rule)]
        first = self.message[:200] if self.later else self.message
        return "; ".join([first, *(f"also, to be cleared apart: {x}" for x in others), *(f"then {x}" for x in same)])


@dataclass(eq=False, repr=False)
class Log(Check):
    """A `gate` line holds the node until it is cleared. `rate` events gate it for as long as they keep coming."""

    TABLE: ClassVar[Table]

    rules: list[SiteRule] = field(default_factory=list)
    repeats: int = 10
    within: Duration = 600.0
    _memo: Optional[Memo[_Place]] = field(default=None, init=False)
    _roles: dict[str, set[Optional[str]]] = field(default_factory=dict, init=False)

    def validate(self) -> None:
        if self.repeats < 1:
            raise NodemendError("repeats must be 1 or more")

    def read(self, host: Host, cursor: str) -> tuple[list[Line], str] | None:
        """The new lines and the new cursor, or None if the host shows no such log."""
        raise NotImplementedError

    def run(self, host: Host) -> Outcome:
        memo = self._memo = self._memo or Memo(_Place, host, self.name)
        place = memo.value
        found = self.read(host, place.cursor)
        if found is None:
            return Outcome("pass", "this log cannot be read here")
        first_look, (lines, place.cursor) = not place.cursor, found
        if first_look:
            memo.save()
            return self._history(lines)
        # The cursor is saved only past a line that matters; reading the others again does no harm.
        if (lines and self._judge(lines, place, host)) or place.message:
            memo.save()
        if place.message:
            return Outcome("fail", place.summary(), held=True, rule=place.rule)
        return self._rates(place)

    def clear(self, host: Host) -> None:
        memo = self._memo = self._memo or Memo(_Place, host, self.name)
        memo.value.clear()
        memo.save()

    def _history(self, lines: list[Line]) -> Outcome:
        """What was logged before the node was first checked may have been mended long ago."""
        classify = Classifier(self.TABLE, self.rules)
        for line in reversed(lines):
            if classify(line.message).verdict == "gate":
                return Outcome("warn", f"logged earlier: {line.message}")
        return Outcome("pass", "nothing of concern")

    def _judge(self, lines: list[Line], place: _Place, host: Host) -> bool:
        classify, mattered, suspicious = Classifier(self.TABLE, self.rules), False, False
        for line in lines:
            verdict, rule = classify(line.message)
            if verdict == "gate":
                place.hold(_Held(rule, line.message or rule))
            elif verdict == "rate" and not (rule == "out-of-memory" and host.busy(60)):
                self._count(place.repeats.setdefault(rule, []), rule, classify.role(line.message, rule), line.time)
            mattered |= verdict in ("gate", "rate")
            suspicious |= verdict == "probe"
        if suspicious:
            host.look_again(_PROBES)
        return mattered

    def _count(self, events: list[float], rule: str, role: str | None, logged: float) -> None:
        """A line belongs to the latest event, unless that is over or already has a line in this role."""
        roles = self._roles.setdefault(rule, set())
        if not events or abs(logged - events[-1]) > EVENT_SECONDS or (role is not None and role in roles):
            events[:] = [*events, logged][-self.repeats :]
            roles.clear()
        roles.add(role)

    def _rates(self, place: _Place) -> Outcome:
        since = time.time() - self.within
        count, rule = max(((sum(t > since for t in times), r) for r, times in place.repeats.items()), default=(0, ""))
        if not count:
            return Outcome("pass", "nothing of concern")
        message = f"{count} {rule} events in {format_duration(self.within)}; {self.repeats} gate the node"
        return Outcome("fail" if count >= self.repeats else "warn", message, rule=rule)


@dataclass(eq=False, repr=False)
class KernelLog(Log):
    """`path` may name a file of kernel messages in place of the device."""

    KIND = "kernel_log"
    TABLE = KERNEL

    path: Path = KMSG
    _ring: Optional[KernelRing] = field(default=None, init=False)

    def read(self, host: Host, cursor: str) -> tuple[list[Line], str] | None:
        if self.path != KMSG:
            return read_file(self.path, cursor)
        try:
            if not self._ring and stat.S_ISCHR(os.stat(KMSG).st_mode):
                self._ring = KernelRing(KMSG)
        except (PermissionError, FileNotFoundError):
            return None
        return self._ring.read(cursor) if self._ring else None

    def close(self) -> None:
        if self._ring:
            self._ring.close()
            self._ring = None


@dataclass(eq=False, repr=False)
class Journal(Log):
    """Messages of `priority` or worse, from root's services."""

    KIND = "journal"
    TABLE = JOURNAL
    SWEEPS = 40

    priority: Literal["emerg", "alert", "crit", "err", "warning", "notice", "info"] = "warning"

    def read(self, host: Host, cursor: str) -> tuple[list[Line], str] | None:
        readable = os.geteuid() == 0 and os.path.isdir("/run/systemd/journal")
        return read_journal(cursor, self.priority, self.timeout, host) if readable else None
