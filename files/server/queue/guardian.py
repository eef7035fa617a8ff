"""What the queue asks about jobs that are checkpointed."""

from __future__ import annotations

from typing import Any, Protocol

from ....plugins.module_utils.messages.jobs import JobSpec
from ..credentials import Caller
from ..nodes import Node
from .model import Ending, Job
from .verdict import Verdict


class Guardian(Protocol):
    """Asked only about jobs with `spec.checkpoint`."""

    def complete(self, spec: JobSpec, caller: Caller) -> JobSpec:
        """The spec to vet in place of the submitted one, for a job that goes on from another."""

    def accept(self, spec: JobSpec, caller: Caller) -> list[str]:
        """Refuse a submission, or return what its user should be told. It may complete the spec."""

    def waits_for(self, job: Job) -> str | None:
        """Why the job cannot start yet. Call `Jobs.reconsider` when that changes."""

    def objects_to(self, job: Job, node: Node) -> str | None:
        """Why this node will not do."""

    def orders(self, job: Job, node: Node) -> dict[str, Any]:
        """`AttemptOrder.checkpoint`. Call `Jobs.push` when that changes."""

    def restarts_unfenced(self, job: Job) -> bool:
        """Whether all that the attempt can write is its own, so that the next may start while it still lives."""

    def can_suspend(self, job: Job) -> bool:
        """Whether `suspend` may work, and would lose none of the job's work."""

    def suspend(self, job: Job, reason: str) -> None:
        """Make room for another job: end the attempt as `suspended`. It is asked again until that has happened."""

    def judge(self, job: Job, ending: Ending, verdict: Verdict) -> Verdict:
        """The last word on what follows an attempt."""

    def describe(self, job: Job) -> dict[str, Any]:
        """Fields to add to, or replace in, what users see of the job, also after its end."""
