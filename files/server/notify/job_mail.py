"""The mail that a job's owner asked for. An array gets one for its beginning and one for its end, or each task does."""

from dataclasses import dataclass

from ....plugins.module_utils.messages.jobs import MailEvent
from ....plugins.module_utils.text import printable
from ..events.log import Events
from ..jobs.archive import Archive
from ..jobs.records import Job
from .outbox import Outbox
from .settings import is_address

_MILESTONES: dict[int, MailEvent] = {50: "time_limit_50", 80: "time_limit_80", 90: "time_limit_90"}


def milestones(job: Job) -> list[int]:
    """The percentages of its time limit at which the job has yet to send mail."""
    return [percent for percent, kind in _MILESTONES.items() if kind in job.spec.mail and percent > job.record.mailed]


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
        if job.record.attempts == 1 and (job.id == job.batch.id or "array_tasks" in job.spec.mail):
            self._send(job, "begin", "has begun", f"It runs on {where}.")
        elif "recovery" in job.spec.mail:
            for last in self.archive.attempts(job.id)[-1:]:
                if last["outcome"] == "lost":
                    text = f"It lost a node ({last['reason']}) and is now on {where}."
                    self._send(job, "recovery", "is running again", text)
                elif job.record.setbacks.get("requeued"):
                    self._send(job, "recovery", "is running again", f"It was requeued, and is now on {where}.")

    def neared_limit(self, job: Job) -> None:
        if job.id == job.batch.id or "array_tasks" in job.spec.mail:
            percent = job.record.mailed
            self._send(job, _MILESTONES[percent], f"has used {percent}% of its time limit", "It goes on.")

    def ended(self, job: Job) -> None:
        record, batch = job.record, job.batch
        alone = batch.size == 1 or "array_tasks" in job.spec.mail
        if not job.spec.mail or (batch.jobs and not alone):
            return
        if alone:
            well, news = record.state == "completed", f"ended: {record.state}"
            text = record.reason or f"Its exit code is {record.exit_code}."
        else:
            states = sorted(+batch.phases)
            well, news, text = states == ["completed"], "ended", f"Its {batch.size} tasks: {', '.join(states)}."
        text = "\n".join([text, *self.archive.conflicts(job, whole_array=not alone)])
        timed_out = record.state == "timeout" if alone else batch.phases["timeout"]
        kinds: list[MailEvent] = ["end"] if well else ["end", "fail", "time_limit"] if timed_out else ["end", "fail"]
        for kind in [kind for kind in kinds if kind in job.spec.mail][:1]:
            self._send(job, kind, news, text, number=job.id if alone else batch.id)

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
