"""Ties archives to the lives of jobs."""

from dataclasses import dataclass

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ..access.credentials import Caller
from ..jobs.records import Job
from .depot import Depot


@dataclass
class Staging:
    depot: Depot

    def vet(self, spec: JobSpec, caller: Caller) -> None:
        if spec.upload is None:
            return
        if spec.checkpoint:
            raise Refused(400, "a checkpointed job needs the job storage, so its inputs cannot be uploaded")
        archive = self.depot.inputs(caller.name, spec.upload)
        if archive is None:
            raise Refused(400, "the job's inputs are not on the server; upload them first")
        spec.scratch = max(spec.scratch, archive["size"])

    def hold_inputs(self, job: Job) -> None:
        if job.spec.upload and (archive := self.depot.inputs(job.user, job.spec.upload)):
            self.depot.hold(job.batch.id, archive)

    def release_inputs(self, job: Job) -> None:
        if job.spec.upload and not job.batch.jobs:
            self.depot.release(job.batch.id)

    def drop_replaced_results(self, job: Job) -> None:
        if job.spec.upload:
            self.depot.drop_replaced(job.id)
