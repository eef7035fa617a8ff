"""Whether a file system is there and answers: missing, stale, hung and slow are told apart."""

from __future__ import annotations

import contextlib
import errno
import os
import time
from dataclasses import dataclass, field
from typing import Literal, Optional

from ...units import Duration, format_duration
from ..base import Check, Outcome
from ..host import Host
from ..mount_table import Mount
from ..patterns import Patterns
from ..settings import Path
from ..wanted_mounts import WantedMounts

SLOW_IN_A_ROW = 3
_STALE = (errno.ESTALE, errno.ENOTCONN, errno.ESHUTDOWN, errno.EHOSTDOWN, errno.ECONNABORTED)


@dataclass(eq=False, repr=False)
class MountCheck(Check):
    """Without `path`: each mount that /etc/fstab, an enabled systemd unit or BeeGFS asks for."""

    KIND = "mount"
    BEFORE_JOB = True

    on_timeout: Literal["fail", "unknown"] = "fail"
    path: Optional[Path] = None
    type: Patterns = ()
    source: Patterns = ()
    options: Patterns = ()
    writable: Optional[bool] = None
    max_latency: Duration = 2.0
    _slow: int = field(default=0, init=False)
    _wanted: Optional[WantedMounts] = field(default=None, init=False)
    _rows: list[Mount] = field(default_factory=list, init=False)
    _members: dict[str, Check] = field(default_factory=dict, init=False)

    def is_family(self) -> bool:
        return self.path is None

    def facts(self) -> dict[str, str]:
        return {"path": self.path} if self.path else {}

    def members(self, host: Host) -> dict[str, Check]:
        self._wanted = self._wanted or WantedMounts(host)
        if (rows := self._wanted.current()) != self._rows:
            self._rows, self._members = rows, {}
            for row in rows:
                # A server may export read-only what fstab mounts with defaults, so only a written `rw` binds.
                self._members.update(self.each("path", [row.path], writable=row.has("rw") or None))
        return self._members

    def run(self, host: Host) -> Outcome:
        assert self.path
        started = time.monotonic()
        try:
            row = self._row(host, self.path)
            if row is None:
                return Outcome("fail", f"{self.path} is not mounted", problem="missing")
            # A refusal is an answer too, from a server that squashes root.
            with contextlib.suppress(PermissionError):
                # A client answers stat from its cache; statvfs goes to the server.
                os.stat(self.path)
                os.statvfs(self.path)
        except OSError as error:
            problem = "stale" if error.errno in _STALE else "missing" if error.errno == errno.ENOENT else "error"
            state = {"stale": "is stale", "missing": "is not mounted", "error": "is broken"}[problem]
            return Outcome("fail", f"{self.path} {state}: {error.strerror}", problem=problem)
        return self._mismatch(row) or self._pace(time.monotonic() - started)

    def _row(self, host: Host, path: str) -> Mount | None:
        row = host.mounts.current().get(path)
        if row is None or row.type == "autofs":
            # Asks an automounter for it. Only the table tells a refused mount from a share that root may not enter.
            with contextlib.suppress(PermissionError):
                os.stat(f"{path}/.")
            row = host.mounts.current().get(os.path.realpath(path))
        return row if row and (row.type != "autofs" or self.type) else None

    def _mismatch(self, row: Mount) -> Outcome | None:
        if self.writable and row.has("ro"):
            return Outcome("fail", f"{self.path} is mounted read-only", problem="read-only")
        if self.writable is False and not row.has("ro"):
            return Outcome("fail", f"{self.path} is mounted read-write, expected read-only", problem="wrong")
        for key in ("type", "source", "options"):
            for pattern in getattr(self, key):
                seen = getattr(row, key)
                found = pattern.finds(seen) or (key == "options" and any(map(pattern.finds, seen.split(","))))
                if bool(found) == pattern.negated:
                    return Outcome("fail", f"{self.path} has {key} {seen}, expected {pattern}", problem="wrong")
        return None

    def _pace(self, latency: float) -> Outcome:
        measured = {"latency_seconds": latency}
        self._slow = self._slow + 1 if latency > self.max_latency else 0
        if not self._slow:
            return Outcome("pass", f"{self.path} is mounted and answers", measured)
        message = f"{self.path} is slow: it took {format_duration(latency)}, allows {format_duration(self.max_latency)}"
        return Outcome("fail" if self._slow >= SLOW_IN_A_ROW else "warn", message, measured, problem="slow")
