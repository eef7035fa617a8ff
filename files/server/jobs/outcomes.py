"""What follows the end of an attempt, and of a job."""

from collections import Counter
from dataclasses import dataclass, field, replace

from ....plugins.module_utils.messages.jobs import JobState
from ...common.messages.agent import Used
from ..checkpoints.resumption import Resumption
from ..clock import Clock
from ..events.log import Events
from ..history.recorder import Recorder
from ..notify.job_mail import JobMail
from ..results.staging import Staging
from . import admission, verdict
from .records import Avoidance, Ending, Job
from .scheduler import Scheduler
from .table import Jobs


@dataclass
class Outcomes:
    clock: Clock
    events: Events
    jobs: Jobs
    scheduler: Scheduler
    resumption: Resumption
    staging: Staging
    mail: JobMail
    recorder: Recorder
    counts: Counter[str] = field(default_factory=Counter)
    """The jobs that have ended since the server started, by state."""

    def conclude(self, job: Job, ending: Ending) -> None:
        """Close an attempt that is over on all its nodes, and end the job or queue it again."""
        attempt, record = job.attempt, job.record
        ended = max(attempt.assigned, *(part.ended or self.clock.date() for part in attempt.parts.values()))
        origin = attempt.origin(ending)
        if attempt.stage == "run" or ending.outcome == "refused":
            self.jobs.archive.add_attempt(job, attempt, replace(ending, node=ending.node and origin), ended)
            self.recorder.count_attempt(job, ending, ended)
        self.staging.drop_replaced_results(job)
        hosts, enough = self.scheduler.hosts.values(), job.spec.nodes + verdict.MAX_REFUSALS
        suitable = admission.count_suitable(job.batch.need, hosts, enough) if ending.outcome == "refused" else 0
        decided = verdict.judge(job.spec, ending, record.setbacks, suitable)
        if job.spec.checkpoint:
            decided = self.resumption.end_attempt(job, ending, decided)
            self.jobs.update(job, conflicts=next(iter(attempt.progress.values())).conflicts)
        if record.requeued and (not job.spec.checkpoint or self.resumption.start_anew(job)):
            decided = verdict.requeue(record.setbacks)
        # A job that goes back to a checkpoint will ask again. One whose delivery was cut short cannot.
        requeued = record.requeued and bool(job.spec.checkpoint and self.resumption.ledgers.of(job).finished)
        if record.cancelled and decided.state != "completed":
            decided = verdict.Verdict("cancelled", record.cancelled)
        unstarted = attempt.stage == "run" and ending.outcome in ("declined", "refused")
        used = Used.total((record.used, attempt.used))
        self.jobs.update(
            job, current=None, attempts=record.attempts - unstarted, used=used, requeued=requeued, mailed=0
        )
        if origin and len(attempt.parts) > 1 and ending.outcome == "exited" and ending.failed and not record.cancelled:
            decided = replace(decided, reason=f"{origin}: {decided.reason}")
        if decided.state in ("pending", "suspended"):
            self._requeue(job, ending, decided, ending.node and origin)
        else:
            self.finish(job, decided.state, decided.reason, ending.exit_code, max(ended, record.started or 0), origin)

    def finish(
        self,
        job: Job,
        state: JobState,
        reason: str,
        exit_code: int | None = None,
        ended: float | None = None,
        origin: str = "",
    ) -> None:
        """Give a job that has no attempt its last state. `origin` is the node on which it failed."""
        self.jobs.update(
            job, state=state, reason=reason, exit_code=exit_code, ended=ended or self.clock.date(), avoided={}
        )
        self.counts[state] += 1
        if state in ("failed", "timeout"):
            self.events.add(f"job_{state}", reason, node=origin or None, job=job.id, user=job.user)
        if job.spec.checkpoint:
            self.resumption.end_job(job)
        self.staging.release_inputs(job)
        self.mail.ended(job)

    def _requeue(self, job: Job, ending: Ending, decided: verdict.Verdict, origin: str) -> None:
        setbacks, now = dict(job.record.setbacks), self.clock.now()
        avoided = {name: each for name, each in job.record.avoided.items() if each.until > now}
        if decided.setback:
            setbacks[decided.setback] = setbacks.get(decided.setback, 0) + 1
        if decided.avoid and ending.node:
            avoided[ending.node] = Avoidance(now + decided.avoid, ending.reason or decided.reason)
        if ending.outcome != "declined" or setbacks.get("declined", 0) <= 3:
            kind = "job_requeued" if decided.state == "pending" else "job_suspended"
            self.events.add(kind, decided.reason, node=origin or None, job=job.id, user=job.user)
        self.jobs.update(job, state=decided.state, reason=decided.reason, nodes=[], setbacks=setbacks, avoided=avoided)
