"""The mail that a job's owner asked for. An array gets one for its beginning and one for its end."""

from dataclasses import dataclass

from ....plugins.module_utils.messages.jobs import MailEvent
from ....plugins.module_utils.text import printable
from ..events.log import Events
from ..jobs.archive import Archive
from ..jobs.records import Job
from .outbox import Outbox
from .settings import is_address


@dataclass
class JobMail:
    archive: Archive
    events: Events
    outbox: Outbox

    def submitted(self, job: Job) -> None:
        if job.spec.mail and (reason := self._obstacle(job)):
            self.events.add("undelivered", f"no mail will be sent: {reason}", job=job.id, user=job.user)

    def began(self, job: Job) -> None:
        where = ",".join(job.record.nodes[:20])
        if job.record.attempts == 1 and job.id == job.batch.id:
            self._send(job, "begin", "has begun", f"It runs on {where}.")
        elif "recovery" in job.spec.mail:
            for last in self.archive.attempts(job.id)[-1:]:
                if last["outcome"] == "lost":
                    text = f"It lost a node ({last['reason']}) and is now on {where}."
                    self._send(job, "recovery", "is running again", text)

    def ended(self, job: Job) -> None:
        record, batch = job.record, job.batch
        if batch.jobs or not job.spec.mail:
            return
        if batch.size == 1:
            well, news = record.state == "completed", f"ended: {record.state}"
            text = record.reason or f"Its exit code is {record.exit_code}."
        else:
            states = sorted(+batch.phases)
            well, news, text = states == ["completed"], "ended", f"Its {batch.size} tasks: {', '.join(states)}."
        text = "\n".join([text, *self.archive.conflicts(job, whole_array=batch.size > 1)])
        self._send(job, "end" if well or "end" in job.spec.mail else "fail", news, text, number=batch.id)

    def checkpoint_failed(self, job: Job, message: str) -> None:
        self._send(job, "checkpoint_failed", "could not be checkpointed", f"{message}\nThe job goes on.")

    def _send(self, job: Job, kind: MailEvent, news: str, text: str, number: int | None = None) -> None:
        if kind in job.spec.mail and not self._obstacle(job):
            number = number or job.id
            lines = [f"Name: {job.spec.name}", *text.split("\n"), f"More: nodemend job {number}"]
            self.outbox.add("job mail", f"Job {number} {news}", "\n".join(map(printable, lines)), self._address(job))

    def _address(self, job: Job) -> str:
        name, domain = job.spec.mail_to or job.user, self.outbox.settings.mail_domain
        return f"{name}@{domain}" if domain and "@" not in name else name

    def _obstacle(self, job: Job) -> str:
        if self.outbox.settings.smtp is None:
            return "this cluster has no mail server (nodemend_notify.smtp)"
        return "" if is_address(self._address(job)) else f"{self._address(job)!r} is not one mail address"
