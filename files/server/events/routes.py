"""The routes for the event log and its notifications."""

from dataclasses import dataclass
from typing import Any

from ....plugins.module_utils.errors import Refused
from ..api import Call, route
from ..notify.outbox import Outbox
from .log import EventListing, Events


@dataclass
class EventRoutes:
    events: Events
    outbox: Outbox

    @route("GET", "/v1/events", "user")
    async def list_events(self, call: Call, query: EventListing) -> list[dict[str, Any]]:
        """List the events of nodes and of your jobs; operators see all."""
        return self.events.listing(call.caller, query)

    @route("POST", "/v1/notifications/test", "operator")
    async def send_test(self, call: Call) -> dict[str, int]:
        """Send a notice to the webhook and each address. One that fails shows in the event log."""
        if count := self.outbox.tell_operators("Nodemend: a test", f"{call.caller.name} asked for this notice."):
            return {"queued": count}
        raise Refused(409, "there is nobody to tell; set webhook or mail_to in nodemend_notify")
