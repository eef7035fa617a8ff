"""The mail that a job's owner asked for. An array gets one for its beginning and one for its end."""

from __future__ import annotations

from ....plugins.module_utils.messages.jobs import MailEvent
from ....plugins.module_utils.text import printable
from ..cluster import Cluster
from ..events import Event
from ..queue.model import Job
from .outbox import Outbox
from .settings import is_address


class JobMail:
    """Listens to the queue."""

    def __init__(self, cluster: Cluster, outbox: Outbox) -> None:
        self._cluster, self._outbox = cluster, outbox
        self._checkpoint_told: set[int] = set()
        cluster.jobs.on_submit.add(self._submitted)
        cluster.jobs.attempts.on_run.add(self._began)
        cluster.jobs.on_end.add(self._ended)
        cluster.events.on_event.add(self._heard)

    def _submitted(self, job: Job) -> None:
        if job.spec.mail and job.id == job.batch.id and (reason := self._obstacle(job)):
            self._cluster.events.add("undelivered", f"no mail will be sent: {reason}", job=job.id, user=job.user)

    def _began(self, job: Job) -> None:
        if job.record.attempts == 1 and job.id == job.batch.id:
            self._send(job, "begin", "has begun", f"It runs on {','.join(job.record.nodes[:20])}.")
        elif "recovery" in job.spec.mail:
            sql = "SELECT outcome, reason FROM attempts WHERE job = ? ORDER BY number DESC LIMIT 1"
            last = self._cluster.store.one(sql, (job.id,))
            if last and last["outcome"] == "lost":
                where = ",".join(job.record.nodes[:20])
                self._send(
                    job, "recovery", "is running again", f"It lost a node ({last['reason']}) and is now on {where}."
                )

    def _ended(self, job: Job) -> None:
        self._checkpoint_told.discard(job.id)
        if job.batch.live or not job.spec.mail:
            return
        record, batch = job.record, job.batch
        if batch.size == 1:
            well, news = record.state == "completed", f"ended: {record.state}"
            text = record.reason or f"Its exit code is {record.exit_code}."
        else:
            states = self._cluster.jobs.states(batch.id)
            well, news, text = states == {"completed"}, "ended", f"Its {batch.size} tasks: {', '.join(sorted(states))}."
        self._send(job, "end" if well or "end" in job.spec.mail else "fail", news, text, number=batch.id)

    def _heard(self, event: Event) -> None:
        """A run of failed checkpoints is one incident."""
        job = self._cluster.jobs.live.get(event.job or 0)
        if job and event.kind == "checkpoint_failed" and job.id not in self._checkpoint_told:
            self._checkpoint_told.add(job.id)
            self._send(job, "checkpoint_failed", "could not be checkpointed", f"{event.message}\nThe job goes on.")
        elif job and event.kind == "checkpoint":
            self._checkpoint_told.discard(job.id)

    def _send(self, job: Job, kind: MailEvent, news: str, text: str, number: int | None = None) -> None:
        if kind in job.spec.mail and not self._obstacle(job):
            number = number or job.id
            lines = [f"Name: {job.spec.name}", *text.split("\n"), f"More: nodemend job {number}"]
            self._outbox.add("job mail", f"Job {number} {news}", "\n".join(map(printable, lines)), self._address(job))

    def _address(self, job: Job) -> str:
        name, domain = job.spec.mail_to or job.user, self._outbox.settings.mail_domain
        return f"{name}@{domain}" if domain and "@" not in name else name

    def _obstacle(self, job: Job) -> str:
        if self._outbox.settings.smtp is None:
            return "this cluster has no mail server (nodemend_notify.smtp)"
        return "" if is_address(self._address(job)) else f"{self._address(job)!r} is not one mail address"
