"""The routes that sign a browser in, by a link that works once."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..cluster import Cluster
from ..credentials import digest
from ..web.browsers import LINK_SECONDS, Browsers, Link, cookie_name


@dataclass
class NewLink(Message):
    """The browser stays signed in for `seconds`. On a `wall` it shows the cluster, but no jobs, and cannot act."""

    seconds: float = field(default=12 * 3600, metadata={"gt": 0, "le": 366 * 86400})
    wall: bool = False


@dataclass
class Redemption(Message):
    """What follows the `#` of a link."""

    secret: str = field(metadata={"max_length": 200})


def setup(cluster: Cluster) -> None:
    browsers = Browsers(cluster.store)
    cluster.attach(browsers)
    cluster.authenticators.append(browsers.identify)


@route("POST", "/v1/browsers/links", "user")
async def make_link(call: Call, body: NewLink) -> dict[str, Any]:
    """Make a link that signs one browser in. The secret is in its fragment, which no proxy or preview sees."""
    secret = call.request.headers.get("Authorization", "").removeprefix("Bearer ")
    token = call.cluster.store.one("SELECT id FROM tokens WHERE sha256 = ?", (digest(secret),))
    if not token and call.caller.by != "ticket":
        raise Refused(403, "only a user on a login host, or with a token, can sign a browser in")
    link = Link(call.caller, body.seconds, body.wall, token["id"] if token else None)
    return {"path": f"/sign-in#{call.cluster.part(Browsers).invite(link)}", "valid_for": LINK_SECONDS}


@route("POST", "/v1/browsers", "anyone")
async def sign_in(call: Call, body: Redemption) -> web.Response:
    """Use a link up: get the cookie, and the key that goes with each action. The link is the credential."""
    cookie, key, seconds = call.cluster.part(Browsers).admit(body.secret)
    response = web.json_response({"key": key}, headers={"Cache-Control": "no-store"})
    name = cookie_name(call.request)
    response.set_cookie(name, cookie, max_age=math.ceil(seconds), secure=True, httponly=True, samesite="Lax")
    return response


@route("POST", "/v1/browsers/sign-out", "user")
async def sign_out(call: Call) -> None:
    """End the calling browser's access."""
    call.cluster.part(Browsers).sign_out(call.request)
