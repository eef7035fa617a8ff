"""What the queue asks about jobs that are checkpointed."""

from __future__ import annotations

from typing import Any

from ....plugins.module_utils.errors import Refused
from ....plugins.module_utils.messages.jobs import JobSpec
from ..credentials import Caller
from ..nodes import Node
from .model import Ending, Job
from .verdict import Verdict


class Guardian:
    """Asked only about jobs with `spec.checkpoint`. The checkpoint feature puts its own in this one's place."""

    def complete(self, spec: JobSpec, caller: Caller) -> JobSpec:
        """The spec to vet in place of the submitted one, for a job that goes on from another."""
        return spec

    def accept(self, spec: JobSpec, caller: Caller) -> list[str]:
        """Refuse a submission, or return what its user should be told. It may complete the spec."""
        raise Refused(400, "this server cannot checkpoint jobs")

    def waits_for(self, job: Job) -> str | None:
        """Why the job cannot start yet. Call `Jobs.reconsider` when that changes."""
        return None

    def objects_to(self, job: Job, node: Node) -> str | None:
        """Why this node will not do."""
        return None

    def orders(self, job: Job, node: Node) -> dict[str, Any]:
        """`AttemptOrder.checkpoint`. Call `Jobs.push` when that changes."""
        return {}

    def restarts_unfenced(self, job: Job) -> bool:
        """Whether all that the attempt can write is its own, so that the next may start while it still lives."""
        return False

    def can_suspend(self, job: Job) -> bool:
        """Whether `suspend` may work, and would lose none of the job's work."""
        return False

    def suspend(self, job: Job, reason: str) -> None:
        """Make room for another job: end the attempt as `suspended`. It is asked again until that has happened."""

    def judge(self, job: Job, ending: Ending, verdict: Verdict) -> Verdict:
        """The last word on what follows an attempt."""
        return verdict

    def describe(self, job: Job) -> dict[str, Any]:
        """Fields to add to, or replace in, what users see of the job, also after its end."""
        return {}
