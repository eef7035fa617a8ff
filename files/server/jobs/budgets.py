"""Each user's part of the database, so that no user can fill it."""

from collections.abc import Container

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.units import format_size
from ..config import Config
from ..store.room import Room
from ..store.store import Store
from .records import Job

JOB_BYTES = 600
"""For its row, an attempt and an event."""
DEPENDENCY_BYTES = 40
HEAD = 16 << 10
"""Of each attempt's output, this much is kept for longer than the rest."""
LARGE = 32 << 10
_BYTES = f"length(CAST(spec || environment || script || indexes AS BLOB)) + {JOB_BYTES} * size"


class Budgets:
    """Output may take most of a budget, but never the last tenth, which is for submissions."""

    def __init__(self, config: Config, store: Store, room: Room) -> None:
        self._store, self._room, self._used = store, room, store.saved("stored_bytes", int)
        self._budget = config.max_stored_per_user or room.size // 10
        self._keep_free = min(config.transfers.keep_free, room.size // 4)

    def charge(self, user: str, size: int) -> None:
        self._used[user] = self._used.get(user, 0) + size

    def vet(self, user: str, size: int) -> None:
        """Refuse a submission of about that many bytes that would not fit."""
        if (used := self._used.get(user, 0)) + size > self._budget:
            raise Refused(
                413,
                f"the server keeps {format_size(used)} for your jobs, and {format_size(size)} more would pass"
                f" {format_size(self._budget)} (max_stored_per_user); let some end, free their output with"
                " `nodemend logs --discard`, or ask an operator to raise it",
            )

    def output_objection(self, user: str, offset: int, size: int) -> str:
        """Why that much more of an attempt's output cannot be kept."""
        head = offset + size <= HEAD
        if self._used.get(user, 0) + size > self._budget * (0.9 if head else 0.7):
            return (
                f"your jobs have used up their room on the server ({format_size(self._budget)}, max_stored_per_user);"
                " use --output FILE, or free some with `nodemend logs --discard`"
            )
        return "" if head or self._room.free > self._keep_free else "the server's disk is nearly full"

    def count_submission(self, number: int, sign: int = 1) -> None:
        """Charge for a stored submission, or with a negative sign give that back."""
        for user, size in self._store.execute(f"SELECT user, {_BYTES} FROM submissions WHERE id = ?", (number,)):
            self.charge(user, sign * size)

    def lighten(self, live: Container[int], after: int) -> int | None:
        """Drop the scripts and environments of some ended submissions. Returns the id to go on after."""
        rows = self._store.query(
            "SELECT id FROM submissions WHERE (environment != '{}' OR script != 'null')"
            " AND json_extract(spec, '$.checkpoint') IS NULL AND id > ? ORDER BY id LIMIT 500",
            (after,),
        )
        for (number,) in (row for row in rows if row[0] not in live):
            self._drop_bulk(number)
        return rows[-1][0] if rows else None

    def follow(self, job: Job) -> None:
        """A large submission does not wait for `lighten`."""
        ended = not job.batch.jobs and job.id == job.batch.id
        if ended and not job.spec.checkpoint and job.batch.text_size > LARGE:
            self._drop_bulk(job.id)

    def _drop_bulk(self, number: int) -> None:
        self.count_submission(number, -1)
        self._store.execute("UPDATE submissions SET environment = '{}', script = 'null' WHERE id = ?", (number,))
        self.count_submission(number)
