"""The routes for users' tokens, which serve scripts and remote use."""

from __future__ import annotations

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.limits import MAX_SECONDS
from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..credentials import digest


@dataclass
class NewToken(Message):
    """A token has an operator's rights only if they are asked for."""

    label: str = field(default="", metadata={"max_length": 200})
    seconds: float = field(default=90 * 86400, metadata={"gt": 0, "le": MAX_SECONDS})
    operator: bool = False


@dataclass
class Revocation(Message):
    """A token's id, as the listing shows it."""

    id: int = field(metadata={"ge": 1, "lt": 2**53})


@route("GET", "/v1/whoami", "user", "host")
async def whoami(call: Call) -> dict[str, Any]:
    """Say whose credential this is."""
    caller = call.caller
    return {"name": caller.name, "uid": caller.uid, "operator": caller.operator, "duties": sorted(caller.duties)}


@route("POST", "/v1/tokens", "user")
async def create(call: Call, body: NewToken) -> dict[str, Any]:
    """Make a token. Its secret is shown this once."""
    caller, now = call.caller, time.time()
    if caller.by != "ticket":
        raise Refused(403, "a token cannot make another; run this on a login host, with no token set")
    if body.operator and not caller.operator:
        raise Refused(403, f"{caller.name} is not an operator")
    secret = f"nodemend_{secrets.token_urlsafe(32)}"
    row = (digest(secret), body.label, caller.name, caller.uid, body.operator, now, now + body.seconds)
    number = call.cluster.store.execute("INSERT INTO tokens VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
    return {"id": number, "token": secret, "expires": now + body.seconds}


@route("GET", "/v1/tokens", "user")
async def list_tokens(call: Call) -> list[dict[str, Any]]:
    """List your tokens; operators see everyone's."""
    sql = "SELECT id, label, user, operator, created, expires FROM tokens WHERE expires > ? AND (? OR user = ?)"
    rows = call.cluster.store.query(sql, (time.time(), call.caller.operator, call.caller.name))
    return [{**row, "operator": bool(row["operator"])} for row in rows]


@route("POST", "/v1/tokens/revoke", "user")
async def revoke(call: Call, body: Revocation) -> None:
    """Revoke one of your tokens; operators may revoke anyone's."""
    sql = "UPDATE tokens SET expires = 0 WHERE id = ? AND (? OR user = ?)"
    if not call.cluster.store.execute(sql, (body.id, call.caller.operator, call.caller.name)).rowcount:
        raise Refused(404, f"you have no token {body.id}")
