"""The event log's records."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.text import printable
from ..access.credentials import Caller
from ..clock import Clock
from ..notify.outbox import Outbox
from ..store.store import Store

log = logging.getLogger(__name__)
OPERATORS = "@operators"
_COLUMNS = "id, time, kind, message, node, job"
COUNTED = ("repair_started", "repaired", "repair_failed", "held", "job_requeued", "job_restored", "checkpoint_failed")


@dataclass
class EventListing(Message):
    """Newest first. To get the next page, pass the last id as `before`."""

    node: str | None = field(default=None, metadata={"pattern": NAME})
    job: int | None = field(default=None, metadata={"ge": 1, "lt": 2**53})
    kind: str | None = field(default=None, metadata={"pattern": NAME})
    before: int = field(default=2**53, metadata={"ge": 0, "le": 2**53})
    limit: int = field(default=200, metadata={"ge": 1, "le": 2000})


class Events:
    """Keeps events, writes them to the journal, and has operators told of those that need a person."""

    def __init__(self, store: Store, clock: Clock, outbox: Outbox) -> None:
        self._store, self._clock, self._outbox = store, clock, outbox
        self.counts: Counter[str] = Counter()
        """Since the server started."""

    def add(
        self,
        kind: str,
        message: str,
        *,
        node: str | None = None,
        job: int | None = None,
        user: str | None = None,
        key: str | None = None,
        when: float = float("inf"),
    ) -> None:
        """Record an event, unless this node has sent one with that `key`. A `user` hides it from other users."""
        text = printable(message)
        sql = (
            "INSERT INTO events (time, kind, message, node, job, user, key) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING"
        )
        if self._store.execute(sql, (min(when, self._clock.date()), kind, text, node, job, user, key)).rowcount:
            log.info("%s", message, extra={"fields": {"event": kind, "node": node, "job": job}})
            if kind in COUNTED:
                self.counts[kind] += 1
            self._outbox.tell_of(kind, node, text)

    def listing(self, caller: Caller, query: EventListing) -> list[dict[str, Any]]:
        """Those that the caller may see."""
        filters = {
            "id < ?": query.before,
            "node = ?": query.node,
            "job = ?": query.job,
            # The unary plus keeps SQLite from preferring a broad index to a narrow one.
            "+kind = ?" if query.node or query.job else "kind = ?": query.kind,
        }
        given = {clause: value for clause, value in filters.items() if value is not None}
        sql = f"SELECT {_COLUMNS} FROM events WHERE {' AND '.join(given)}"
        values: list[object] = [*given.values()]
        if not caller.operator:
            # Two walks of an index, merged: with OR, all the events of other users' jobs would be read.
            sql += " AND +user" if len(given) > 1 else " AND user"
            sql, values = f"{sql} IS NULL UNION ALL {sql} = ?", [*values, *values, caller.name]
        return list(map(dict, self._store.query(f"{sql} ORDER BY id DESC LIMIT ?", (*values, query.limit))))

    def latest(self, caller: Caller, node: str | None, public: int, of_jobs: int) -> list[dict[str, Any]]:
        """The newest that all may see, and apart from them a few of jobs, so that no array pushes the others out."""
        where = "node = ? AND user IS NULL" if node else "CAST(? AS TEXT) IS NULL AND user IS NULL"
        index = "public_events_by_node" if node else "events_by_user"
        sql = f"SELECT {_COLUMNS} FROM events INDEXED BY {index} WHERE {where} ORDER BY id DESC LIMIT ?"
        found = {row["id"]: dict(row) for row in self._store.query(sql, (node, public))}
        recent = self.listing(caller, EventListing(node=node, limit=public))
        found |= {each["id"]: each for each in [each for each in recent if each["id"] not in found][:of_jobs]}
        return [found[number] for number in sorted(found, reverse=True)]

    def expire(self, before: float) -> bool:
        """Delete some that are dated earlier. False once there are none."""
        oldest = self._store.query("SELECT id, time FROM events ORDER BY id LIMIT 1000")
        if old := [(row["id"],) for row in oldest if row["time"] < before]:
            self._store.execute_many("DELETE FROM events WHERE id = ?", old)
        return bool(old)
