"""Takes a job in, or refuses it."""

import functools
from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ..access.credentials import Caller
from ..checkpoints.admission import CheckpointAdmission
from ..clock import Clock
from ..config import Config
from ..nodes.table import Nodes
from ..notify.job_mail import JobMail
from ..results.staging import Staging
from . import admission
from .budgets import DEPENDENCY_BYTES, JOB_BYTES, Budgets
from .ids import JobIds
from .records import Batch
from .scheduler import Scheduler
from .table import Jobs, require_access

MAX_LIVE_JOBS_PER_USER = 1_000_000


@dataclass
class Submissions:
    config: Config
    clock: Clock
    nodes: Nodes
    jobs: Jobs
    ids: JobIds
    budgets: Budgets
    scheduler: Scheduler
    checkpoints: CheckpointAdmission
    staging: Staging
    mail: JobMail

    def submit(self, spec: JobSpec, caller: Caller, key: str | None = None) -> tuple[int, list[str]]:
        """Queue a job or an array. Returns its id and what the user should be told."""
        assert caller.uid is not None
        jobs, hosts = self.jobs, self.scheduler.hosts
        if key and (earlier := jobs.archive.submitted_as(caller.name, key)):
            return earlier, []
        spec = self.checkpoints.complete(spec, caller)
        admission.vet(spec, caller, self.config)
        self.staging.vet(spec, caller)
        need = admission.shape(spec, self.config, hosts.values())
        for pattern in filter(None, (spec.nodelist, spec.exclude)):
            self.nodes.named(pattern)
        if spec.dependencies:
            self._resolve_dependencies(spec, caller)
        if not spec.slurm_job and not admission.is_possible(need, spec.scratch, hosts.values()):
            unreported = (node for node in self.nodes if node.name not in hosts)
            count = sum(need.only is None or node.name in need.only for node in unreported)
            admission.refuse_impossible(need, spec.scratch, hosts.values(), count)
        size = len(spec.array) or 1
        if jobs.per_user[caller.name] + size > MAX_LIVE_JOBS_PER_USER:
            raise Refused(400, f"a user can have at most {MAX_LIVE_JOBS_PER_USER} jobs that have not ended")
        text = admission.text_size(spec)
        self.budgets.vet(caller.name, text + size * JOB_BYTES + len(spec.dependencies) * DEPENDENCY_BYTES)
        notes = self.checkpoints.accept(spec, need)
        batch = Batch(self.ids.take(size), size, caller.name, caller.uid, self.clock.date(), spec, need, text)
        first = jobs.add(batch, key)
        self.budgets.count_submission(first.id)
        self.checkpoints.inherit(first)
        self.staging.hold_inputs(first)
        self.mail.submitted(first)
        return first.id, notes

    def _resolve_dependencies(self, spec: JobSpec, caller: Caller) -> None:
        """Check that what it waits for exists, and name each task of an array by its own id."""
        tasks = functools.cache(self.jobs.archive.tasks)
        for wanted in spec.dependencies:
            require_access(wanted.job, self.jobs.archive.owner(wanted.job), caller)
            if wanted.condition == "aftercorr" and (spec.any_dependency or not spec.array or wanted.task is not None):
                raise Refused(400, "aftercorr is for an array that waits for another, and cannot be an alternative")
            indexes = spec.array if wanted.condition == "aftercorr" else [] if wanted.task is None else [wanted.task]
            if missing := [index for index in indexes if index not in tasks(wanted.job)]:
                raise Refused(404, f"job {wanted.job} has no task {missing[0]}")
            if wanted.task is not None:
                wanted.job = tasks(wanted.job)[wanted.task]
