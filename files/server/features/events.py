"""The route for the event log."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.messages import NAME, Message
from ..api import Call, route


@dataclass
class Listing(Message):
    """Newest first. To get the next page, pass the last id as `before`."""

    node: str | None = field(default=None, metadata={"pattern": NAME})
    job: int | None = field(default=None, metadata={"ge": 1, "lt": 2**53})
    kind: str | None = field(default=None, metadata={"pattern": NAME})
    before: int = field(default=2**53, metadata={"ge": 0, "le": 2**53})
    limit: int = field(default=200, metadata={"ge": 1, "le": 2000})


@route("GET", "/v1/events", "user")
async def list_events(call: Call, query: Listing) -> list[dict[str, Any]]:
    """List the events of nodes and of your jobs; operators see all."""
    filters = {
        "id < ?": query.before,
        "node = ?": query.node,
        "job = ?": query.job,
        # The unary plus keeps SQLite from preferring a broad index to a narrow one.
        "+kind = ?" if query.node or query.job else "kind = ?": query.kind,
    }
    given = {clause: value for clause, value in filters.items() if value is not None}
    sql = f"SELECT id, time, kind, message, node, job FROM events WHERE {' AND '.join(given)}"
    values: list[object] = [*given.values()]
    if not call.caller.operator:
        # Two walks of an index, merged: with OR, all the events of other users' jobs would be read.
        sql += " AND +user IS ?" if len(given) > 1 else " AND user IS ?"
        sql, values = f"{sql} UNION ALL {sql}", [*values, None, *values, call.caller.name]
    return [dict(row) for row in call.cluster.store.query(f"{sql} ORDER BY id DESC LIMIT ?", (*values, query.limit))]
