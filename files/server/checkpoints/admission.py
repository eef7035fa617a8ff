"""What a submission with checkpoints is checked for, and what it takes over from an earlier job."""

from dataclasses import dataclass, replace

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ..access.credentials import Caller
from ..jobs.records import Job
from ..jobs.resources import Need
from ..jobs.scheduler import Scheduler
from ..jobs.table import Jobs, require_access
from ..nodes.table import Nodes
from . import connections, matching, recovery
from .file_server import FileServer
from .ledger import Ledgers
from .settings import CheckpointSettings


@dataclass
class CheckpointAdmission:
    settings: CheckpointSettings
    nodes: Nodes
    jobs: Jobs
    scheduler: Scheduler
    ledgers: Ledgers
    file_server: FileServer

    def complete(self, spec: JobSpec, caller: Caller) -> JobSpec:
        """The spec to vet in place of the submitted one, for a job that goes on from another."""
        if not spec.checkpoint or not (number := spec.checkpoint.from_job):
            return spec
        earlier = self.jobs.archive.get(number, whole=True)
        require_access(number, earlier.user if earlier else None, replace(caller, operator=False))
        if number in self.jobs.live:
            raise Refused(409, f"job {number} has not ended; wait for it, or cancel it")
        ledger = self.ledgers.find(number)
        if not earlier or not ledger or not self.ledgers.existing(ledger):
            raise Refused(409, f"job {number} has no checkpoint{' any more' if ledger and ledger.taken else ''}")
        return recovery.continuation(earlier.with_output_named(earlier.spec), spec)

    def accept(self, spec: JobSpec, need: Need) -> list[str]:
        """Choose the job's engine. Refuses the job, or returns what its user should be told."""
        if not spec.checkpoint:
            return []
        if not self.file_server.root:
            raise Refused(400, "this cluster cannot checkpoint jobs: it has no job storage (see docs/checkpoints.md)")
        hosts = self.scheduler.hosts
        fit = (n for n in self.nodes if n.name in hosts and (spec.slurm_job or hosts[n.name].could_hold(need)))
        notes = matching.settle(spec, {node.name: node.extras.checkpoints for node in fit})
        if not self.file_server.holds_copies and (cause := _needs_a_copy(spec)):
            raise Refused(400, f"a checkpointed job {cause} needs job storage on BTRFS, and this cluster's is not")
        if connections.changes_outside(spec.checkpoint.connect, self.settings.licence_servers):
            notes.append(
                "what the job does through --connect is not rolled back, so it leaves a silent node only once fenced"
            )
        return notes

    def inherit(self, job: Job) -> None:
        """Give a job that goes on from another that one's checkpoints."""
        if job.spec.checkpoint and job.wish.from_job and (earlier := self.ledgers.find(job.wish.from_job)):
            kept = [replace(each, failed_restores=0) for each in self.ledgers.existing(earlier)]
            # The earlier job's results may be fetched at any time.
            same = {"key": earlier.key, "taken": earlier.taken, "delivered": earlier.results or earlier.delivered}
            self.ledgers.update(self.ledgers.of(job).job, checkpoints=kept, **same)


def _needs_a_copy(spec: JobSpec) -> str:
    """What keeps the job from writing to private layers alone."""
    assert spec.checkpoint
    causes = {
        "on several nodes": spec.nodes > 1,
        "with --input": spec.checkpoint.input,
        "with --shared": spec.checkpoint.shared,
        "with the engine blcr": spec.checkpoint.engine == "blcr",
    }
    return next((cause for cause, holds in causes.items() if holds), "")
