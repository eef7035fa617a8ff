"""The routes by which machines are invited, and join."""

import secrets
from dataclasses import dataclass
from typing import Any

from ....plugins.module_utils.errors import Refused
from ..access.credentials import digest
from ..access.routes import Revocation
from ..api import Call, route
from ..clock import Clock
from .enrolment import Enrolment, Enrolments, NewInvitation


@dataclass
class EnrolmentRoutes:
    clock: Clock
    enrolments: Enrolments

    @route("POST", "/v1/invitations", "operator")
    async def invite(self, call: Call, body: NewInvitation) -> dict[str, Any]:
        """Make an invitation. Its secret is shown this once."""
        secret = f"nodemend_invitation_{secrets.token_urlsafe(32)}"
        number = self.enrolments.invite(digest(secret), body, call.caller.name)
        return {"id": number, "invitation": secret, "expires": self.clock.date() + body.seconds}

    @route("GET", "/v1/invitations", "operator")
    async def list_invitations(self, call: Call) -> list[dict[str, Any]]:
        """List the invitations that can still be used."""
        return self.enrolments.invitations()

    @route("POST", "/v1/invitations/revoke", "operator")
    async def revoke(self, call: Call, body: Revocation) -> None:
        """Withdraw an invitation. The machines that have used it stay, stateless ones until they boot."""
        if not self.enrolments.withdraw(body.id):
            raise Refused(404, f"there is no invitation {body.id}")

    @route("POST", "/v1/enrol", "anyone")
    async def enrol(self, call: Call, body: Enrolment) -> dict[str, Any]:
        """Join the cluster as a compute node. The invitation is the credential. `kept` is a stateless node's state."""
        return {"kept": self.enrolments.enrol(body, call.request.remote or "unknown")}
