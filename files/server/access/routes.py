"""The routes that give out tickets and tokens, and sign browsers in."""

import math
import secrets
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.limits import MAX_SECONDS
from ....plugins.module_utils.messages import Message
from ..api import Call, route
from ..clock import Clock
from .browsers import LINK_SECONDS, Browsers, Link, cookie_name
from .credentials import Credentials, digest
from .tokens import Tokens


@dataclass
class Vouch(Message):
    """A login host's word on who is calling."""

    user: str = field(metadata={"min_length": 1, "max_length": 256})
    uid: int = field(metadata={"ge": 0, "lt": 2**32})
    operator: bool = False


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


@dataclass
class NewLink(Message):
    """The browser stays signed in for `seconds`. On a `wall` it shows the cluster, but no jobs, and cannot act."""

    seconds: float = field(default=12 * 3600, metadata={"gt": 0, "le": 366 * 86400})
    wall: bool = False


@dataclass
class Redemption(Message):
    """What follows the `#` of a link."""

    secret: str = field(metadata={"max_length": 200})


@dataclass
class AccessRoutes:
    clock: Clock
    credentials: Credentials
    tokens: Tokens
    browsers: Browsers

    @route("GET", "/v1/whoami", "user", "host")
    async def whoami(self, call: Call) -> dict[str, Any]:
        """Say whose credential this is."""
        caller = call.caller
        return {"name": caller.name, "uid": caller.uid, "operator": caller.operator, "duties": sorted(caller.duties)}

    @route("POST", "/v1/agent/vouch", "login")
    async def vouch(self, call: Call, body: Vouch) -> str:
        """Get a short-lived ticket for a user who is logged in on the calling host."""
        return self.credentials.ticket(call.caller.name, body.user, body.uid, body.operator)

    @route("POST", "/v1/tokens", "user")
    async def create_token(self, call: Call, body: NewToken) -> dict[str, Any]:
        """Make a token. Its secret is shown this once."""
        if call.caller.by != "ticket":
            raise Refused(403, "a token cannot make another; run this on a login host, with no token set")
        if body.operator and not call.caller.operator:
            raise Refused(403, f"{call.caller.name} is not an operator")
        secret = f"nodemend_{secrets.token_urlsafe(32)}"
        number = self.tokens.add(digest(secret), body.label, call.caller, body.operator, body.seconds)
        return {"id": number, "token": secret, "expires": self.clock.date() + body.seconds}

    @route("GET", "/v1/tokens", "user")
    async def list_tokens(self, call: Call) -> list[dict[str, Any]]:
        """List your tokens; operators see everyone's."""
        return self.tokens.listing(call.caller)

    @route("POST", "/v1/tokens/revoke", "user")
    async def revoke_token(self, call: Call, body: Revocation) -> None:
        """Revoke one of your tokens; operators may revoke anyone's."""
        if not self.tokens.revoke(body.id, call.caller):
            raise Refused(404, f"you have no token {body.id}")

    @route("POST", "/v1/browsers/links", "user")
    async def make_link(self, call: Call, body: NewLink) -> dict[str, Any]:
        """Make a link that signs one browser in. The secret is in its fragment, which no proxy or preview sees."""
        token = self.tokens.find(digest(call.request.headers.get("Authorization", "").removeprefix("Bearer ")))
        if not token and call.caller.by != "ticket":
            raise Refused(403, "only a user on a login host, or with a token, can sign a browser in")
        link = Link(call.caller, body.seconds, body.wall, token["id"] if token else None)
        return {"path": f"/sign-in#{self.browsers.invite(link)}", "valid_for": LINK_SECONDS}

    @route("POST", "/v1/browsers", "anyone")
    async def sign_in(self, call: Call, body: Redemption) -> web.Response:
        """Use a link up: get the cookie, and the key that goes with each action. The link is the credential."""
        cookie, key, seconds = self.browsers.admit(body.secret)
        response = web.json_response({"key": key}, headers={"Cache-Control": "no-store"})
        name = cookie_name(call.request)
        response.set_cookie(name, cookie, max_age=math.ceil(seconds), secure=True, httponly=True, samesite="Lax")
        return response

    @route("POST", "/v1/browsers/sign-out", "user")
    async def sign_out(self, call: Call) -> None:
        """End the calling browser's access."""
        self.browsers.sign_out(call.caller, call.request)
