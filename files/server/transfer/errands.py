"""Ties archives to the lives of jobs."""

from __future__ import annotations

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ..cluster import Cluster
from ..credentials import Caller
from ..queue.model import Attempt, Ending, Job
from .depot import Depot


class Errands:
    """Keeps inputs while jobs need them, and drops results that a later attempt has replaced."""

    def __init__(self, cluster: Cluster, depot: Depot) -> None:
        self._store, self._jobs, self._depot = cluster.store, cluster.jobs, depot
        jobs = cluster.jobs
        jobs.vetters.append(self._vet)
        jobs.keepers.append(lambda number: any(not archive["fetched"] for archive in depot.results(number)))
        jobs.on_submit.add(self._hold_inputs)
        jobs.on_end.add(self._release_inputs)
        jobs.attempts.on_begin.add(lambda job: self.explain(job, "its inputs are on their way to it"))
        jobs.attempts.on_run.add(lambda job: self.explain(job, ""))
        jobs.attempts.on_end.add(self._tidy)

    def explain(self, job: Job, reason: str) -> None:
        """Say what a job that holds its nodes is doing, if not running."""
        if job.spec.upload and job.record.reason != reason:
            job.record.reason = reason
            self._jobs.archive.save(job)

    def _vet(self, spec: JobSpec, caller: Caller) -> None:
        if spec.upload is None:
            return
        if spec.checkpoint:
            raise Refused(400, "a checkpointed job needs the job storage, so its inputs cannot be uploaded")
        archive = self._depot.inputs(caller.name, spec.upload)
        if archive is None:
            raise Refused(400, "the job's inputs are not on the server; upload them first")
        spec.scratch = max(spec.scratch, archive["size"])

    def _hold_inputs(self, job: Job) -> None:
        if job.spec.upload and job.id == job.batch.id and (archive := self._depot.inputs(job.user, job.spec.upload)):
            self._store.execute("REPLACE INTO archive_uses VALUES (?, ?)", (job.id, archive["id"]))

    def _release_inputs(self, job: Job) -> None:
        if job.spec.upload and not job.batch.live:
            for row in self._store.query("SELECT archive FROM archive_uses WHERE submission = ?", (job.batch.id,)):
                self._depot.touch(row["archive"])
            self._store.execute("DELETE FROM archive_uses WHERE submission = ?", (job.batch.id,))

    def _tidy(self, job: Job, *_: Attempt | Ending) -> None:
        if job.spec.upload:
            kept = {archive["id"] for archive in self._depot.results(job.id)}
            rows = self._store.query("SELECT * FROM archives WHERE job = ?", (job.id,))
            self._depot.remove(row for row in rows if row["id"] not in kept)
