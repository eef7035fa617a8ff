"""Whether a local disk still writes, and how fast."""

from __future__ import annotations

import errno
import os
import tempfile
import time
from dataclasses import dataclass
from typing import Literal, Optional

from ...units import Duration, format_duration
from ..base import Check, Outcome
from ..host import Host
from ..settings import Path

_BLOCK = bytes(range(256)) * 16
_NOT_THE_DISK = (errno.EDQUOT, errno.ENOSPC, errno.EACCES, errno.EPERM, errno.ENOENT)


@dataclass(eq=False, repr=False)
class DiskLatency(Check):
    """Writes and syncs 4 KiB in a file with no name, in `path` or else the scratch directory."""

    KIND = "io"
    SWEEPS = 20

    timeout: Duration = 60.0
    on_timeout: Literal["fail", "unknown"] = "fail"
    failures: int = 3
    path: Optional[Path] = None
    max_latency: Duration = 10.0

    def facts(self) -> dict[str, str]:
        return {"path": self.path} if self.path else {}

    def run(self, host: Host) -> Outcome:
        path = self.path or host.scratch_dir or "/tmp"
        started = time.monotonic()
        try:
            with tempfile.TemporaryFile(dir=path, prefix=".nodemend-probe-", buffering=0) as file:
                file.write(_BLOCK)
                os.fdatasync(file.fileno())
        except OSError as error:
            # Room, and a read-only scratch directory, are for the disk check to report.
            if error.errno in _NOT_THE_DISK or (error.errno == errno.EROFS and not self.path):
                return Outcome("pass", f"{path} was not timed: {error.strerror}")
            return Outcome("fail", f"cannot write in {path}: {error.strerror}", path=path)
        latency = time.monotonic() - started
        message, measured = f"a write in {path} took {format_duration(latency)}", {"latency_seconds": latency}
        if latency <= self.max_latency:
            return Outcome("pass", message, measured)
        if host.busy(latency + 30):
            return Outcome("warn", f"{message}, under the load of jobs", measured)
        return Outcome("fail", f"{message}, allows {format_duration(self.max_latency)}", measured, path=path)
