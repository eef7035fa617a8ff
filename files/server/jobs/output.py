"""What jobs have printed, in the database."""

from collections.abc import Iterator
from dataclasses import dataclass

from ....plugins.module_utils.limits import MAX_OUTPUT
from ..events.log import Events
from ..store.store import Store
from .budgets import HEAD, Budgets
from .records import Job

PAGE = 4 << 20
_ROW_BYTES = 64
_CUT = -1
"""An empty row at this offset says that no more is taken."""


@dataclass
class Outputs:
    store: Store
    events: Events
    budgets: Budgets

    def size(self, job: int, attempt: int) -> int:
        sql = "SELECT offset + length(data) FROM output WHERE job = ? AND attempt = ? ORDER BY offset DESC LIMIT 1"
        row = self.store.one(sql, (job, attempt))
        return row[0] if row else 0

    def is_cut(self, job: Job) -> bool:
        """Whether no more of the present attempt's output is taken."""
        sql = "SELECT 1 FROM output WHERE job = ? AND attempt = ? AND offset = ?"
        return bool(self.store.one(sql, (job.id, job.record.serial, _CUT)))

    def add(self, job: Job, offset: int, data: bytes) -> None:
        """Keep what goes past the end of the present attempt's output, so that a piece may be sent twice."""
        key = job.id, job.record.serial
        start = max(self.size(*key), offset)
        if not (fresh := data[start - offset :]) or start > MAX_OUTPUT:
            return
        if self.is_cut(job):
            return
        pieces = {start: fresh}
        if objection := self.budgets.output_objection(job.user, start, len(fresh)):
            head = fresh[: max(HEAD - start, 0)]
            head = b"" if self.budgets.output_objection(job.user, start, len(head)) else head
            pieces = {
                start: head + f"\nnodemend: the rest of the output is not kept: {objection}\n".encode(),
                _CUT: b"",
            }
            self.events.add("output_lost", f"its output is cut: {objection}", job=job.id, user=job.user)
        self.store.execute_many("INSERT INTO output VALUES (?, ?, ?, ?)", [(*key, *piece) for piece in pieces.items()])
        self.budgets.charge(job.user, sum(len(piece) + _ROW_BYTES for piece in pieces.values()))

    def read(self, job: int, attempt: int, offset: int) -> tuple[int, bytes]:
        """Where the next page begins, and the page. It ends at a gap, such as a restore from a backup leaves."""
        where, data = "FROM output WHERE job = ?1 AND attempt = ?2", bytearray()
        first = f"coalesce((SELECT max(offset) {where} AND offset <= ?3), 0)"
        last = f"?4 + coalesce((SELECT min(offset) {where} AND offset > ?3), ?3)"
        sql = f"SELECT offset, data {where} AND offset BETWEEN {first} AND {last} ORDER BY offset"
        for start, piece in self.store.query(sql, (job, attempt, offset, PAGE)):
            if start > offset + len(data):
                if data:
                    break
                offset = start
            data += piece[max(0, offset - start) :]
        return offset, bytes(data)

    def discard(self, jobs: range) -> Iterator[int]:
        """Delete the output of those of the jobs that have ended, and yield the bytes of one job after another."""
        sql = (
            "SELECT job, user, sum(length(data)), count(*) FROM output JOIN jobs ON id = job"
            " WHERE job BETWEEN ? AND ? AND ended IS NOT NULL GROUP BY job, user ORDER BY job LIMIT 1"
        )
        first = jobs[0]
        while row := self.store.one(sql, (first, jobs[-1])):
            job, user, size, rows = row
            self.store.execute("DELETE FROM output WHERE job = ?", (job,))
            self.budgets.charge(user, -size - rows * _ROW_BYTES)
            first = job + 1
            yield size
