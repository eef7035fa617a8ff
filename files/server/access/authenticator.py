"""Finds out whose request this is."""

from dataclasses import dataclass

from aiohttp import web

from .browsers import Browsers
from .credentials import Caller, Credentials, digest
from .tokens import Tokens


@dataclass
class Authenticator:
    credentials: Credentials
    tokens: Tokens
    browsers: Browsers

    def identify(self, request: web.Request) -> Caller | None:
        if not (header := request.headers.get("Authorization")):
            return self.browsers.identify(request)
        if (secret := header.removeprefix("Bearer ")).startswith("ticket."):
            return self.credentials.read_ticket(secret)
        if host := self.credentials.holder(hashed := digest(secret)):
            return host
        if row := self.tokens.find(hashed):
            return Caller(row["user"], row["uid"], bool(row["operator"]), by="token")
        self.credentials.refresh()
        return self.credentials.holder(hashed)
