"""Incidents and repairs, in memory and in the database."""

import json
import sqlite3
from collections import defaultdict
from dataclasses import astuple, fields, replace
from typing import Any

from ....plugins.module_utils.records import build, to_json
from ..store.sql import upsert
from ..store.store import Store
from .policy import DAY, Incident, Repair

_COLUMNS = ", ".join(each.name for each in fields(Repair)[1:])
_PLACES = ", ".join("?" for _ in fields(Repair)[1:])


class Logbook:
    """Memory holds the open incidents, and the repairs that the limits still count."""

    def __init__(self, store: Store, now: float) -> None:
        self._store = store
        self.incidents: dict[str, dict[str, Incident]] = {}
        """By node and fault."""
        self.recent: defaultdict[str, dict[int, Repair]] = defaultdict(dict)
        """By node."""
        self.open: dict[int, Repair] = {}
        for row in store.query("SELECT record FROM incidents"):
            incident = build(Incident, json.loads(row["record"]), strict=False)
            self.incidents.setdefault(incident.node, {})[incident.fault.name] = incident
        sql = "SELECT * FROM repairs WHERE counted_from > ? OR outcome IN ('running', 'verifying') ORDER BY id"
        for row in store.query(sql, (now - DAY,)):
            self._remember(Repair(**row))

    def all_incidents(self) -> list[Incident]:
        """The oldest first."""
        every = (incident for faults in self.incidents.values() for incident in faults.values())
        return sorted(every, key=lambda each: (each.opened, each.node, each.fault.name))

    def incident_of(self, repair: Repair) -> Incident | None:
        return self.incidents.get(repair.node, {}).get(repair.fault)

    def save_incident(self, incident: Incident, **changes: Any) -> None:
        """Open an incident, or change one."""
        incident = replace(incident, **changes)
        self.incidents.setdefault(incident.node, {})[incident.fault.name] = incident
        self._store.execute(
            upsert("incidents", "node, fault", "record"), (incident.node, incident.fault.name, to_json(incident))
        )

    def close_incident(self, incident: Incident) -> None:
        del self.incidents[incident.node][incident.fault.name]
        if not self.incidents[incident.node]:
            del self.incidents[incident.node]
        self._store.execute("DELETE FROM incidents WHERE node = ? AND fault = ?", (incident.node, incident.fault.name))

    def add(self, repair: Repair) -> Repair:
        """Store a new repair, and return it with its id."""
        cursor = self._store.execute(f"INSERT INTO repairs ({_COLUMNS}) VALUES ({_PLACES})", astuple(repair)[1:])
        return self._remember(replace(repair, id=cursor.lastrowid or 0))

    def update(self, repair: Repair, **changes: Any) -> Repair:
        repair = replace(repair, **changes)
        self._store.execute(upsert("repairs", "id", _COLUMNS), astuple(repair))
        return self._remember(repair)

    def keep_output(self, repair: Repair, output: str) -> None:
        self._store.execute(
            upsert("repair_output", "repair", "output"), (repair.id, output.encode(errors="replace").decode())
        )

    def repaired_since(self, date: float) -> int:
        sql = "SELECT count(*) FROM repairs WHERE started >= ? AND outcome = 'repaired'"
        return int(self._store.query(sql, (date,))[0][0])

    def strike(self, repair: Repair) -> None:
        """Forget a repair that never began."""
        del self.open[repair.id], self.recent[repair.node][repair.id]
        self._store.execute("DELETE FROM repairs WHERE id = ?", (repair.id,))

    def expire(self, now: float, before: float) -> None:
        """Drop from memory what the limits no longer count, and from the database what is also dated earlier."""
        for node, repairs in self.recent.items():
            self.recent[node] = {
                key: each for key, each in repairs.items() if each.open or now - each.counted_from < DAY
            }
        old, values = "SELECT id FROM repairs WHERE started < ? AND counted_from < ?", (before, now - 2 * DAY)
        self._store.execute(f"DELETE FROM repair_output WHERE repair IN ({old})", values)
        self._store.execute(f"DELETE FROM repairs WHERE id IN ({old})", values)

    def listing(self, *, node: str | None = None, before: int = 2**53, limit: int = 100) -> list[dict[str, Any]]:
        """Newest first."""
        where, values = ("node = ? AND id < ?", (node, before)) if node else ("id < ?", (before,))
        rows = self._store.query(f"SELECT * FROM repairs WHERE {where} ORDER BY id DESC LIMIT ?", (*values, limit))
        return list(map(_view, rows))

    def detail(self, number: int) -> dict[str, Any] | None:
        """One repair with its playbook's output."""
        row = self._store.one("SELECT * FROM repairs LEFT JOIN repair_output ON repair = id WHERE id = ?", (number,))
        return _view(row) | {"output": row["output"] or ""} if row else None

    def _remember(self, repair: Repair) -> Repair:
        self.recent[repair.node][repair.id] = self.open[repair.id] = repair
        if not repair.open:
            del self.open[repair.id]
        return repair


def _view(row: sqlite3.Row) -> dict[str, Any]:
    shown = ("id", "node", "fault", "cause", "playbook", "outcome", "detail", "started", "ended")
    return {name: row[name] for name in shown} | {"duration": row["ended"] and row["ended"] - row["started"]}
