"""Incidents and repairs, in memory and in the database."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from dataclasses import astuple, fields
from typing import Any

from ....plugins.module_utils.records import build, to_json
from ..store import Store
from .policy import DAY, Incident, Repair

_PLACES = ", ".join("?" * len(fields(Repair)))


class Logbook:
    """Memory holds the open incidents, and the repairs that the limits still count."""

    def __init__(self, store: Store, now: float) -> None:
        self._store = store
        self.incidents: dict[str, dict[str, Incident]] = {}
        """By node and fault."""
        self.recent: defaultdict[str, list[Repair]] = defaultdict(list)
        """By node."""
        self.open: dict[int, Repair] = {}
        for row in store.query("SELECT record FROM incidents"):
            incident = build(Incident, json.loads(row["record"]), strict=False)
            self.incidents.setdefault(incident.node, {})[incident.fault.name] = incident
        sql = "SELECT * FROM repairs WHERE started > ? OR outcome IN ('running', 'verifying') ORDER BY id"
        for row in store.query(sql, (now - DAY,)):
            self._remember(Repair(**row))

    def all_incidents(self) -> list[Incident]:
        return [incident for faults in self.incidents.values() for incident in faults.values()]

    def incident_of(self, repair: Repair) -> Incident | None:
        return self.incidents.get(repair.node, {}).get(repair.fault)

    def save_incident(self, incident: Incident) -> None:
        self.incidents.setdefault(incident.node, {})[incident.fault.name] = incident
        self._store.execute(
            "REPLACE INTO incidents VALUES (?, ?, ?)", (incident.node, incident.fault.name, to_json(incident))
        )

    def close_incident(self, incident: Incident) -> None:
        del self.incidents[incident.node][incident.fault.name]
        if not self.incidents[incident.node]:
            del self.incidents[incident.node]
        self._store.execute("DELETE FROM incidents WHERE node = ? AND fault = ?", (incident.node, incident.fault.name))

    def add(self, repair: Repair) -> None:
        """Give the repair its id."""
        cursor = self._store.execute(f"INSERT INTO repairs VALUES ({_PLACES})", (None, *astuple(repair)[1:]))
        repair.id = cursor.lastrowid or 0
        self._remember(repair)

    def save(self, repair: Repair, output: str | None = None) -> None:
        self._store.execute(f"REPLACE INTO repairs VALUES ({_PLACES})", astuple(repair))
        if output is not None:
            self._store.execute("REPLACE INTO repair_output VALUES (?, ?)", (repair.id, output))
        if not repair.open:
            self.open.pop(repair.id, None)

    def strike(self, repair: Repair) -> None:
        """Forget a repair that never began."""
        del self.open[repair.id]
        self.recent[repair.node].remove(repair)
        self._store.execute("DELETE FROM repairs WHERE id = ?", (repair.id,))

    def expire(self, now: float, keep: float) -> None:
        """Drop from memory what the limits no longer count, and from the database what is older than `keep`."""
        for repairs in self.recent.values():
            repairs[:] = [repair for repair in repairs if repair.open or now - repair.started < DAY]
        old = (now - max(keep, 2 * DAY),)
        self._store.execute("DELETE FROM repair_output WHERE repair IN (SELECT id FROM repairs WHERE started < ?)", old)
        self._store.execute("DELETE FROM repairs WHERE started < ?", old)

    def listing(self, *, node: str | None = None, before: int = 2**53, limit: int = 100) -> list[dict[str, Any]]:
        """Newest first."""
        where, values = ("node = ? AND id < ?", (node, before)) if node else ("id < ?", (before,))
        rows = self._store.query(f"SELECT * FROM repairs WHERE {where} ORDER BY id DESC LIMIT ?", (*values, limit))
        return list(map(_view, rows))

    def detail(self, number: int) -> dict[str, Any] | None:
        """One repair with its playbook's output."""
        row = self._store.one("SELECT * FROM repairs LEFT JOIN repair_output ON repair = id WHERE id = ?", (number,))
        return _view(row) | {"output": row["output"] or ""} if row else None

    def _remember(self, repair: Repair) -> None:
        self.recent[repair.node].append(repair)
        if repair.open:
            self.open[repair.id] = repair


def _view(row: sqlite3.Row) -> dict[str, Any]:
    shown = ("id", "node", "fault", "cause", "playbook", "outcome", "detail", "started", "ended")
    return {name: row[name] for name in shown} | {"duration": row["ended"] and row["ended"] - row["started"]}
