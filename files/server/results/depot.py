"""The archives that the server holds: room for them, their arrival, and their expiry."""

import asyncio
import contextlib
import errno
import os
import shutil
import sqlite3
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.units import format_size
from ..clock import Clock
from ..config import Transfers
from ..store.sql import upsert
from ..store.store import Store
from .intake import Intake

GRACE = 600
"""An archive is in use for this long after it was touched: an upload's job may be about to be submitted."""


class NoRoom(Refused):
    """A limit stands in the archive's way."""

    def __init__(self, message: str) -> None:
        super().__init__(413, message)


class Depot:
    """A row is stored before its file is made and deleted after its file, so no file is ever unaccounted for."""

    def __init__(self, settings: Transfers, directory: Path, store: Store, clock: Clock) -> None:
        self._settings, self._directory, self._store, self._clock = settings, directory, store, clock
        self._intakes: dict[int, Intake] = {}
        directory.mkdir(mode=0o700, exist_ok=True)

    def path(self, archive: sqlite3.Row) -> Path:
        """Its file."""
        return self._directory / f"{archive['id']}-{archive['sha256']}"

    def inputs(self, user: str, sha256: str) -> sqlite3.Row | None:
        """A user's upload, if all of it is here."""
        sql = "SELECT * FROM archives WHERE user = ? AND sha256 = ? AND job IS NULL AND complete"
        return next((row for row in self._store.query(sql, (user, sha256)) if self.path(row).exists()), None)

    def results(self, job: int) -> list[sqlite3.Row]:
        """What the nodes of a job have sent back, from the last attempt that sent anything."""
        rows = self._store.query("SELECT * FROM archives WHERE job = ? AND complete ORDER BY id", (job,))
        return [row for row in rows if row["attempt"] == rows[-1]["attempt"]]

    def unfetched(self, user: str | None, start: int, jobs: int) -> list[sqlite3.Row]:
        """The results of up to that many jobs from `start` on, of one user or of all."""
        sql = (
            "SELECT * FROM archives WHERE complete AND job IN (SELECT DISTINCT job FROM archives"
            " WHERE job >= ? AND complete AND NOT fetched AND user = coalesce(?, user) ORDER BY job LIMIT ?)"
            " ORDER BY job, id"
        )
        return self._store.query(sql, (start, user, jobs))

    def awaits_fetch(self, jobs: range) -> bool:
        sql = "SELECT 1 FROM archives WHERE job BETWEEN ? AND ? AND complete AND NOT fetched"
        return bool(self._store.one(sql, (jobs[0], jobs[-1])))

    def mark_fetched(self, job: int) -> None:
        sql = "UPDATE archives SET fetched = TRUE, used = ? WHERE id = ?"
        self._store.execute_many(sql, [(self._clock.now(), archive["id"]) for archive in self.results(job)])

    def drop_replaced(self, job: int) -> None:
        """Delete what a job's nodes have sent but for its `results`."""
        kept = {archive["id"] for archive in self.results(job)}
        self.remove(
            row for row in self._store.query("SELECT * FROM archives WHERE job = ?", (job,)) if row["id"] not in kept
        )

    def hold(self, submission: int, archive: sqlite3.Row) -> None:
        """Keep inputs for as long as the submission has live jobs."""
        self._store.execute(upsert("archive_uses", "submission", "archive"), (submission, archive["id"]))

    def release(self, submission: int) -> None:
        for row in self._store.query("SELECT archive FROM archive_uses WHERE submission = ?", (submission,)):
            self._touch(row["archive"])
        self._store.execute("DELETE FROM archive_uses WHERE submission = ?", (submission,))

    def vet_size(self, size: int) -> int:
        """Refuse an archive past the limit, or return the limit."""
        if size > (most := self._settings.max_size):
            limit = f"{format_size(most)} (transfers.max_size)"
            raise NoRoom(f"the files take {format_size(size)}, and the server takes at most {limit}")
        return most

    def expect(self, user: str, sha256: str, size: int, origin: tuple[int, int, str] | None = None) -> sqlite3.Row:
        """The row of an archive that is about to arrive or has begun to. Results have a job, attempt and node."""
        key = (user, sha256, size, *(origin or (None, None, None)))
        sql = (
            "SELECT * FROM archives WHERE user = ? AND sha256 = ? AND size = ? AND coalesce(job, 0) = coalesce(?, 0)"
            " AND coalesce(attempt, 0) = coalesce(?, 0) AND coalesce(node, '') = coalesce(?, '')"
        )
        archive = self._store.one(sql, key)
        if archive and archive["complete"] and not self.path(archive).exists():
            self._store.execute("UPDATE archives SET complete = FALSE WHERE id = ?", (archive["id"],))
        elif archive is None:
            if origin:
                self.remove(self._store.query("SELECT * FROM archives WHERE (job, attempt, node) = (?, ?, ?)", origin))
            self._make_room(None if origin else user, size)
            columns = "user, sha256, size, job, attempt, node, used"
            self._store.execute(f"INSERT INTO archives ({columns}) VALUES (?, ?, ?, ?, ?, ?, 0)", key)
        (archive,) = self._store.query(sql, key)
        self._touch(archive["id"])
        return archive

    async def receive(self, archive: sqlite3.Row, offset: int, batches: AsyncIterator[list[bytes]]) -> int:
        """Take in a piece, and say how much of the archive is here."""
        number, size = archive["id"], int(archive["size"])
        if archive["complete"]:
            return size
        intake = self._intakes.setdefault(number, Intake(self.path(archive), archive["sha256"], size))
        await self._store.durable()
        try:
            async for batch in batches:
                length = sum(map(len, batch))
                if offset + length > size:
                    raise Refused(400, f"the piece goes past the archive's {size} bytes")
                self._need_free(length)
                await asyncio.to_thread(intake.add, offset, batch)
                offset += length
            received = await asyncio.to_thread(intake.settle)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise NoRoom(f"the server cannot store the files: {error.strerror}") from None
        finally:
            if not self._store.one("SELECT 1 FROM archives WHERE id = ?", (number,)):
                self.remove([archive])
        if received == size:
            self._intakes.pop(number, None)
            self._store.execute("UPDATE archives SET complete = TRUE WHERE id = ?", (number,))
        return received

    def _touch(self, number: int) -> None:
        """Start the archive's time to expiry afresh."""
        self._store.execute("UPDATE archives SET used = ? WHERE id = ?", (self._clock.now(), number))

    def remove(self, archives: Iterable[sqlite3.Row]) -> None:
        """Delete archives for good."""
        for archive in archives:
            self._intakes.pop(archive["id"], None)
            with contextlib.suppress(FileNotFoundError), open(self.path(archive), "rb") as file:
                self.path(archive).unlink()
                # Freeing the blocks of a large file is slow, and falls to whoever closes it last.
                if archive["size"] > 1 << 26:
                    asyncio.get_running_loop().run_in_executor(None, os.close, os.dup(file.fileno()))
            self._store.execute("DELETE FROM archives WHERE id = ?", (archive["id"],))

    def expire(self) -> None:
        """Delete inputs that no live job needs and results that were fetched, once they have lain for `keep`."""
        self.remove(self._spare(max(GRACE, self._settings.keep)))

    def _spare(self, age: float) -> list[sqlite3.Row]:
        sql = "SELECT * FROM spare_archives WHERE used < ? ORDER BY used LIMIT 1000"
        return self._store.query(sql, (self._clock.now() - age,))

    def _make_room(self, user: str | None, size: int) -> None:
        """Results count towards their user's share, but are never turned away for it."""
        self.vet_size(size)
        share, now = self._settings.max_per_user, self._clock.now()
        if user:
            total = "SELECT coalesce(sum(CAST(size AS DOUBLE PRECISION)), 0) FROM"
            sql = f"SELECT ({total} archives WHERE user = ?1) - ({total} spare_archives WHERE user = ?1 AND used < ?2)"
            if (held := self._store.query(sql, (user, now - GRACE))[0][0]) + size > share:
                raise NoRoom(
                    f"the server holds {format_size(held)} of yours, and {format_size(size)} more would pass"
                    f" {format_size(share)} (transfers.max_per_user); `nodemend fetch --list` shows results to fetch"
                )
        lacking = self._settings.keep_free + size - self._free()
        for archive in self._spare(GRACE) if lacking > 0 else ():
            if lacking > 0:
                self.remove([archive])
                lacking -= archive["size"] if archive["complete"] else 0
        if lacking > 0:
            self._need_free(size)

    def _free(self) -> int:
        return shutil.disk_usage(self._directory).free

    def _need_free(self, size: int) -> None:
        """The database lives on the same disk, and the server cannot go on without it."""
        if (room := max(0, self._free() - self._settings.keep_free)) < size:
            raise NoRoom(f"the server's disk has room for {format_size(room)}, which is too little for the files")
