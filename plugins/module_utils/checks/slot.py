"""One check as the monitor keeps it, and the threads that run it."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable

from ..errors import NodemendError
from .base import Check, Outcome
from .gate import Gate
from .host import Host
from .mount_table import holder


class Slot:
    """One check and where it stands. Times are on the monotonic clock."""

    def __init__(self, name: str, check: Check, gate: Gate, family: str | None = None) -> None:
        self.name, self.check, self.gate, self.family = name, check, gate, family
        self.outcome: Outcome | None = None
        self.reported = False
        self.due = 0.0
        self.started: float | None = None
        self.overdue = False
        self.runs = 0
        self.mended: float | None = None
        """Since when its fault has only been waiting for the test job."""
        self._mount: int | None = None

    @property
    def deadline(self) -> float:
        """When the run under way counts as hung."""
        return (self.started or 0) + self.check.timeout

    def look(self, host: Host) -> Outcome | dict[str, Check]:
        """An outcome, or a family's members. Whatever goes wrong is an outcome too."""
        check = self.check
        try:
            self._mount = self._mount_beneath(host)
            return check.members(host) if check.is_family() else check.run(host)
        except TimeoutError as error:
            return check.timed_out(str(error))
        except (NodemendError, OSError) as error:
            return Outcome("unknown", str(error))
        except Exception as error:
            return Outcome("unknown", f"the check crashed: {error!r}")

    def lost_its_mount(self, host: Host) -> bool:
        """Whether the check's path now leads to another mount than when its latest run began."""
        return self._mount is not None and self._mount != self._mount_beneath(host)

    def successor(self) -> Slot:
        """Takes the place of this one, which is left to its stuck run."""
        fresh = copy.copy(self)
        fresh.check, fresh.started, fresh.overdue, fresh.due = copy.copy(self.check), None, False, 0
        return fresh

    def _mount_beneath(self, host: Host) -> int | None:
        if not (path := self.check.facts().get("path")):
            return None
        table = host.mounts.current()
        mount = table.get(holder(table, path))
        return mount.number if mount else None


def aside(work: Callable[[], None], patience: float) -> None:
    """Start `work` on a thread of its own, and wait for it no longer than `patience`."""
    thread = threading.Thread(target=work, name="check", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # A node that is out of threads still has to be checked.
        work()
    else:
        thread.join(patience)
