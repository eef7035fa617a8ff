"""What jobs have printed, in the database."""

from __future__ import annotations

from dataclasses import dataclass

from ....plugins.module_utils.limits import MAX_OUTPUT
from ..store.store import Store

PAGE = 4 << 20


@dataclass
class Outputs:
    store: Store

    def size(self, job: int, attempt: int) -> int:
        sql = "SELECT offset + length(data) FROM output WHERE job = ? AND attempt = ? ORDER BY offset DESC LIMIT 1"
        row = self.store.one(sql, (job, attempt))
        return row[0] if row else 0

    def add(self, job: int, attempt: int, offset: int, data: bytes) -> None:
        """Keep what goes past the end of what is stored, so that a piece may be sent twice."""
        start = max(self.size(job, attempt), offset)
        if (fresh := data[start - offset :]) and start <= MAX_OUTPUT:
            self.store.execute("INSERT INTO output VALUES (?, ?, ?, ?)", (job, attempt, start, fresh))

    def read(self, job: int, attempt: int, offset: int) -> bytes:
        """About a page."""
        sql = (
            "SELECT offset, data FROM output WHERE job = ?1 AND attempt = ?2 AND offset < ?3 + ?4 AND offset >="
            " coalesce((SELECT max(offset) FROM output WHERE job = ?1 AND attempt = ?2 AND offset <= ?3), 0) ORDER BY 1"
        )
        rows = self.store.query(sql, (job, attempt, offset, PAGE))
        return b"".join(data[max(0, offset - start) :] for start, data in rows)
