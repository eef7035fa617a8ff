"""The kernel log and the journal. Each line is judged once, also over restarts and reboots."""

from __future__ import annotations

import os
import stat
import time
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Optional

from ...errors import NodemendError
from ...units import Duration, format_duration
from ..base import Check, Outcome
from ..host import Host
from ..log_rules import JOURNAL, KERNEL, Classifier, SiteRule, Table
from ..log_sources import KernelRing, Line, read_file, read_journal
from ..memo import Memo
from ..settings import Path

KMSG = "/dev/kmsg"
_PROBES = ("mount", "disk", "io", "network", "infiniband", "processes", "service", "gpu", "ecc")


@dataclass
class _Place:
    cursor: str = ""
    rule: str = ""
    message: str = ""
    """The first line with the verdict `gate` since the last `clear`."""
    repeats: dict[str, list[float]] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Log(Check):
    """A `gate` line holds the node until it is cleared. `rate` lines gate it for as long as they keep coming."""

    TABLE: ClassVar[Table]

    rules: list[SiteRule] = field(default_factory=list)
    repeats: int = 10
    within: Duration = 600.0
    _memo: Optional[Memo[_Place]] = field(default=None, init=False)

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
            return Outcome("fail", place.message, held=True, rule=place.rule)
        return self._rates(place)

    def clear(self, host: Host) -> None:
        memo = self._memo = self._memo or Memo(_Place, host, self.name)
        memo.value.rule, memo.value.message, memo.value.repeats = "", "", {}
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
            if verdict == "gate" and not place.message:
                place.rule, place.message = rule, line.message or rule
            elif verdict == "rate" and not (rule == "out-of-memory" and host.busy(60)):
                place.repeats[rule] = [*place.repeats.get(rule, ()), line.time][-self.repeats :]
            mattered |= verdict in ("gate", "rate")
            suspicious |= verdict == "probe"
        if suspicious:
            host.look_again(_PROBES)
        return mattered

    def _rates(self, place: _Place) -> Outcome:
        since = time.time() - self.within
        count, rule = max(((sum(t > since for t in times), r) for r, times in place.repeats.items()), default=(0, ""))
        if not count:
            return Outcome("pass", "nothing of concern")
        message = f"{count} {rule} messages in {format_duration(self.within)}; {self.repeats} gate the node"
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
