"""Signed-in browsers.

A cookie opens the pages and nothing else. To act, a browser must also send a key that it keeps in its own storage,
which neither another site nor another port of the same host can read, though both can make it send the cookie.
"""

import hmac
import re
import secrets
from dataclasses import dataclass

from aiohttp import web

from ....plugins.module_utils.errors import Refused
from ..clock import Clock
from .credentials import Caller, digest
from .tokens import Tokens

LINK_SECONDS = 300
MAX_LINKS_PER_USER = 20
KEY_HEADER = "X-Nodemend-Key"
WALL = Caller("@wall", uid=65534, by="cookie")
"""A screen that anybody may walk up to: it has no jobs and no rights."""
_ACTIONS = re.compile(
    r"/v1/(nodes/(drain|resume|clear)|jobs/[\d_]+/cancel|remediation/(pause|resume|retry)|browsers/sign-out)", re.ASCII
)


@dataclass
class Link:
    caller: Caller
    seconds: float
    wall: bool
    parent: int | None
    """The token that asked for it, with which the browser's access ends."""
    void_at: float = 0


def cookie_name(request: web.Request) -> str:
    """Cookies know no ports, and two clusters may be tunnelled to one localhost."""
    port = request.host.rpartition(":")[2]
    return f"__Host-nodemend-{port if port.isascii() and port.isdigit() else 443}"


def _stored(cookie: str) -> str:
    """Equal to no digest, so the cookie is of no use as a token."""
    return f"browser:{digest(cookie)}"


class Browsers:
    """Links live in memory only; a restart voids them and signs nobody out."""

    def __init__(self, clock: Clock, tokens: Tokens) -> None:
        self._clock, self._tokens = clock, tokens
        self._links: dict[str, Link] = {}

    def invite(self, link: Link) -> str:
        """The secret that signs one browser in."""
        now = self._clock.now()
        self._links = {key: each for key, each in self._links.items() if each.void_at > now}
        mine = [key for key, each in self._links.items() if each.caller.name == link.caller.name]
        if len(mine) >= MAX_LINKS_PER_USER:
            del self._links[mine[0]]
        secret, link.void_at = secrets.token_urlsafe(24), now + LINK_SECONDS
        self._links[digest(secret)] = link
        return secret

    def admit(self, secret: str) -> tuple[str, str | None, float]:
        """Use a link up. Returns the cookie, the key if the browser may act, and the seconds that they last."""
        link = self._links.pop(digest(secret), None)
        if link is None or link.void_at < self._clock.now():
            raise Refused(401, "this link has been used or has expired; make another")
        cookie, key = secrets.token_urlsafe(32), None if link.wall else secrets.token_urlsafe(32)
        label, operator = ("wall screen", False) if link.wall else ("browser", link.caller.operator)
        token = self._tokens.add(_stored(cookie), label, link.caller, operator, link.seconds)
        self._tokens.add_browser(token, key and digest(key), link.parent)
        return cookie, key, link.seconds

    def sign_out(self, caller: Caller, request: web.Request) -> None:
        if row := self._tokens.find(_stored(request.cookies.get(cookie_name(request), ""))):
            self._tokens.revoke(row["id"], caller)

    def identify(self, request: web.Request) -> Caller | None:
        """Whose browser this is, if it is one and asks for what a browser may."""
        cookie = request.cookies.get(cookie_name(request))
        if not cookie or (request.path.startswith("/v1/") and not _ACTIONS.fullmatch(request.path)):
            return None
        row = self._tokens.find(_stored(cookie))
        if row is None:
            return None
        key = digest(request.headers.get(KEY_HEADER, ""))
        if request.method != "GET" and not hmac.compare_digest(key, row["key_sha256"] or ""):
            raise Refused(403, "this browser may only look; `nodemend web` makes a link that signs it in afresh")
        return Caller(row["user"], row["uid"], bool(row["operator"]), by="cookie") if row["key_sha256"] else WALL
