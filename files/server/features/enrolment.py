"""Machines that come and go: they join with an invitation, and are forgotten once they have vanished."""

from __future__ import annotations

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import NAME, Message
from ....plugins.module_utils.units import format_duration
from .. import credentials
from ..api import Call, route
from ..cluster import Cluster
from .tokens import Revocation

MAX_LIFE = 366 * 86400


@dataclass
class NewInvitation(Message):
    """Lets up to `places` machines whose names start with `prefix` join as compute nodes."""

    prefix: str = field(default="", metadata={"max_length": 200, "pattern": r"^[A-Za-z0-9_.-]*$"})
    places: int = field(default=1, metadata={"ge": 1, "le": 100_000})
    seconds: float = field(default=3600, metadata={"gt": 0, "le": MAX_LIFE})
    forget_after: float = field(default=3600, metadata={"gt": 0, "le": MAX_LIFE})


@dataclass
class Enrolment(Message):
    """The machine keeps its new credential, and sends only the digest."""

    invitation: str = field(metadata={"max_length": 200})
    name: str = field(metadata={"pattern": NAME})
    sha256: str = field(metadata={"pattern": "^[0-9a-f]{64}$"})


class Visitors:
    """The enrolled nodes. Their absence is timed within this run of the server, whose own absence is not theirs."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.forget_after: dict[str, float] = dict(
            map(tuple, cluster.store.query("SELECT name, forget_after FROM enrolled"))
        )
        self._down_since: dict[str, float] = {}

    def forget_vanished(self) -> None:
        """One that an operator drained, or that holds a job which may still run, stays."""
        now, hosts = time.monotonic(), self._cluster.nodes.hosts
        down = [hosts[name] for name in self.forget_after if name in hosts and hosts[name].state == "down"]
        self._down_since = {node.name: self._down_since.get(node.name, now) for node in down}
        due = [
            node.name
            for node in down
            if now - self._down_since[node.name] > self.forget_after[node.name]
            and not (node.record.drain or self._cluster.jobs.on(node))
        ]
        for name in due:
            self._forget(name)
        if due:
            self._cluster.reload_hosts()

    def _forget(self, name: str) -> None:
        store, absence = self._cluster.store, format_duration(self.forget_after.pop(name))
        sql = "DELETE FROM credentials WHERE sha256 = (SELECT sha256 FROM enrolled WHERE name = ?)"
        if store.execute(sql, (name,)).rowcount:
            self._cluster.events.add("forgotten", f"it had enrolled, and has been gone for {absence}", node=name)
        store.execute("DELETE FROM enrolled WHERE name = ?", (name,))


def setup(cluster: Cluster) -> None:
    visitors = Visitors(cluster)
    cluster.attach(visitors)
    cluster.on_tick.add(visitors.forget_vanished)


@route("POST", "/v1/invitations", "operator")
async def invite(call: Call, body: NewInvitation) -> dict[str, Any]:
    """Make an invitation. Its secret is shown this once."""
    secret, expires = f"nodemend_invitation_{secrets.token_urlsafe(32)}", time.time() + body.seconds
    row = (credentials.digest(secret), body.prefix, body.places, body.forget_after, call.caller.name, expires)
    number = call.cluster.store.execute("INSERT INTO invitations VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
    return {"id": number, "invitation": secret, "expires": expires}


@route("GET", "/v1/invitations", "operator")
async def list_invitations(call: Call) -> list[dict[str, Any]]:
    """List the invitations that can still be used."""
    sql = "SELECT id, prefix, places, forget_after, user, expires FROM invitations WHERE expires > ? AND places > 0"
    return [dict(row) for row in call.cluster.store.query(sql, (time.time(),))]


@route("POST", "/v1/invitations/revoke", "operator")
async def revoke(call: Call, body: Revocation) -> None:
    """Withdraw an invitation. The machines that have used it stay."""
    if not call.cluster.store.execute("DELETE FROM invitations WHERE id = ?", (body.id,)).rowcount:
        raise Refused(404, f"there is no invitation {body.id}")


@route("POST", "/v1/enrol", "anyone")
async def enrol(call: Call, body: Enrolment) -> None:
    """Join the cluster as a compute node. The invitation is the credential."""
    cluster, store = call.cluster, call.cluster.store
    sql = "SELECT * FROM invitations WHERE sha256 = ? AND expires > ?"
    invitation = store.one(sql, (credentials.digest(body.invitation), time.time()))
    if invitation is None:
        raise Refused(401, "the invitation is wrong, expired or revoked; make one with `nodemend invitation create`")
    held = store.query("SELECT name, sha256 FROM credentials WHERE name = ? OR sha256 = ?", (body.name, body.sha256))
    if (body.name, body.sha256) in map(tuple, held):
        return
    if not invitation["places"]:
        raise Refused(403, "the invitation is used up")
    if not body.name.startswith(invitation["prefix"]):
        raise Refused(403, f"the invitation is for names that start with {invitation['prefix']}, not for {body.name}")
    if held:
        raise Refused(409, f"the cluster already has a host {held[0]['name']}; choose another name")
    credentials.grant(store, credentials.Grant(body.name, body.sha256, ["compute"]))
    store.execute("UPDATE invitations SET places = places - 1 WHERE id = ?", (invitation["id"],))
    store.execute("REPLACE INTO enrolled VALUES (?, ?, ?)", (body.name, body.sha256, invitation["forget_after"]))
    cluster.part(Visitors).forget_after[body.name] = invitation["forget_after"]
    cluster.events.add(
        "enrolled", f"it joined on invitation {invitation['id']} of {invitation['user']}", node=body.name
    )
    cluster.reload_hosts()
