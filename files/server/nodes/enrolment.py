"""Machines that join with an invitation. A stateless one does so at each boot; others are forgotten when gone."""

from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.units import format_duration
from ..access.credentials import Credentials, Grant, digest
from ..clock import Clock
from ..events.log import Events
from ..jobs.table import Jobs
from ..store.sql import upsert
from ..store.store import Store
from .table import Nodes

MAX_LIFE = 366 * 86400


@dataclass
class NewInvitation(Message):
    """Lets up to `places` machines whose names start with `prefix` join as compute nodes."""

    prefix: str = field(default="", metadata={"max_length": 200, "pattern": r"^[A-Za-z0-9_.-]*$"})
    places: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    seconds: float = field(default=3600, metadata={"gt": 0, "le": MAX_LIFE})
    forget_after: float = field(default=3600, metadata={"gt": 0, "le": MAX_LIFE})
    stateless: bool = False
    """A node that has joined may do so again, from the same address, until the invitation is revoked."""


@dataclass
class Enrolment(Message):
    """The machine keeps its new credential, and sends only the digest."""

    invitation: str = field(metadata={"max_length": 200})
    name: str = field(metadata={"pattern": NAME})
    sha256: str = field(metadata={"pattern": "^[0-9a-f]{64}$"})
    stateless: bool = False


class Enrolments:
    """Invitations, and the nodes that used one. Their absence is timed within this run of the server."""

    def __init__(
        self, store: Store, clock: Clock, events: Events, credentials: Credentials, nodes: Nodes, jobs: Jobs
    ) -> None:
        self._store, self._clock, self._events = store, clock, events
        self._credentials, self._nodes, self._jobs = credentials, nodes, jobs
        self._enrolled = {row["name"]: row for row in store.query("SELECT * FROM enrolled")}
        self._down_since: dict[str, float] = {}

    def invite(self, sha256: str, terms: NewInvitation, user: str) -> int | None:
        expires = self._clock.now() + terms.seconds
        row = (sha256, terms.prefix, terms.places, terms.forget_after, user, expires, int(terms.stateless))
        columns = "sha256, prefix, places, forget_after, user, expires, stateless"
        return self._store.execute(f"INSERT INTO invitations ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", row).lastrowid

    def invitations(self) -> list[dict[str, Any]]:
        sql = "SELECT id, prefix, places, forget_after, user, expires, stateless FROM invitations"
        usable = "WHERE stateless = 1 OR (expires > ? AND places > 0) ORDER BY id"
        return [
            {**row, "expires": self._clock.date(row["expires"]), "stateless": bool(row["stateless"])}
            for row in self._store.query(f"{sql} {usable}", (self._clock.now(),))
        ]

    def withdraw(self, number: int) -> bool:
        return self._store.execute("DELETE FROM invitations WHERE id = ?", (number,)).rowcount > 0

    def enrol(self, machine: Enrolment, address: str) -> dict[str, str]:
        """Admit the machine, and return the files that its agent last had."""
        store, name = self._store, machine.name
        invitation = store.one("SELECT * FROM invitations WHERE sha256 = ?", (digest(machine.invitation),))
        self._credentials.refresh()
        before = self._enrolled.get(name)
        returns = bool(before and before["address"] and self._credentials.holder(before["sha256"]))
        returns = returns and bool(invitation and invitation["stateless"])
        if invitation is None or (invitation["expires"] <= self._clock.now() and not returns):
            raise Refused(
                401, "the invitation is wrong, expired or revoked; make one with `nodemend invitation create`"
            )
        if machine.stateless and not invitation["stateless"]:
            raise Refused(403, "a stateless node needs an invitation that was made with --stateless")
        holder = self._credentials.holder(machine.sha256)
        if not (holder and holder.name == name):
            if not (invitation["places"] or returns):
                raise Refused(403, "the invitation is used up")
            if not name.startswith(prefix := invitation["prefix"]):
                raise Refused(403, f"the invitation is for names that start with {prefix}, not for {name}")
            if holder := holder or (None if returns else self._credentials.hosts.get(name)):
                raise Refused(409, f"the cluster already has a host {holder.name}; choose another name")
            if returns and self._enrolled[name]["address"] != address:
                raise Refused(409, f"{name} joined from another address than {address}; if it has moved, revoke it")
            self._credentials.add(Grant(name, machine.sha256, ["compute"]))
            row = (name, machine.sha256, invitation["forget_after"], address if invitation["stateless"] else None)
            store.execute(upsert("enrolled", "name", "sha256, forget_after, address"), row)
            (self._enrolled[name],) = store.query("SELECT * FROM enrolled WHERE name = ?", (name,))
            if not returns:
                store.execute("UPDATE invitations SET places = places - 1 WHERE id = ?", (invitation["id"],))
                how = f"it joined on invitation {invitation['id']} of {invitation['user']}"
                self._events.add("enrolled", how, node=name)
        return node.extras.kept if (node := self._nodes.hosts.get(name)) else {}

    def forget_vanished(self) -> None:
        """One that is stateless, that an operator drained, or that holds a job which may still run, stays."""
        now, revoked = self._clock.now(), []
        down = [node for node in map(self._nodes.hosts.get, self._enrolled) if node and node.state == "down"]
        self._down_since = {node.name: self._down_since.get(node.name, now) for node in down}
        for node in down:
            name, sha256, patience, address = self._enrolled[node.name]
            if now - self._down_since[name] > patience and not (address or node.drained or self._jobs.on(name)):
                del self._enrolled[name]
                self._store.execute("DELETE FROM enrolled WHERE name = ?", (name,))
                if self._credentials.holder(sha256):
                    revoked.append(sha256)
                    absence = format_duration(patience)
                    self._events.add("forgotten", f"it had enrolled, and has been gone for {absence}", node=name)
        if revoked:
            self._credentials.remove(revoked)
