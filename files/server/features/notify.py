"""Tells operators what needs a person, and owners what became of their jobs."""

from __future__ import annotations

from ....plugins.module_utils.errors import Refused
from ..api import Call, route
from ..cluster import Cluster
from ..events import Event
from ..notify.job_mail import JobMail
from ..notify.outbox import Outbox
from ..notify.settings import Notify

SECTIONS = {"notify": Notify}
_SUBJECTS = {"held": "is held for a person", "repairs_paused": "many nodes are in trouble", "alert": "needs attention"}


def setup(cluster: Cluster) -> None:
    """Listen to the event log and the queue."""
    outbox = Outbox(cluster, cluster.config.sections["notify"])
    cluster.attach(outbox)
    cluster.attach(JobMail(cluster, outbox))

    def hear(event: Event) -> None:
        if event.kind in outbox.settings.events and event.kind != "undelivered":
            about = " ".join(filter(None, [event.node, _SUBJECTS.get(event.kind, event.kind)]))
            outbox.tell_operators(f"Nodemend: {about}", event.message)

    cluster.events.on_event.add(hear)


@route("POST", "/v1/notifications/test", "operator")
async def send_test(call: Call) -> dict[str, int]:
    """Send a notice to the webhook and each address. One that fails shows in the event log."""
    count = call.cluster.part(Outbox).tell_operators("Nodemend: a test", f"{call.caller.name} asked for this notice.")
    if not count:
        raise Refused(409, "there is nobody to tell; set webhook or mail_to in nodemend_notify")
    return {"queued": count}
