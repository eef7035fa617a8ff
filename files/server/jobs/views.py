"""Jobs as users see them. A job's environment and script are never shown."""

from dataclasses import dataclass
from typing import Any

from ...common.messages.agent import Used
from ..checkpoints.views import CheckpointViews
from .archive import Archive
from .queue import Queue
from .records import Job

FAILED_TASKS = 20


@dataclass
class JobViews:
    archive: Archive
    queue: Queue
    checkpoints: CheckpointViews

    def summary(self, job: Job) -> dict[str, Any]:
        """What a listing shows."""
        record, spec = job.record, job.spec
        used = Used.total((record.used, record.current.used if record.current else None))
        unmeasured = None if record.attempts and record.ended else 0
        view = {
            "id": job.id,
            "name": spec.name,
            "user": job.user,
            "state": record.state,
            "reason": self.queue.reason(job),
            "exit_code": record.exit_code,
            "conflicts": record.conflicts,
            "nodes": record.nodes,
            "attempts": record.attempts,
            "checkpoints": [],
            "protected": False,
            "unprotected": None,
            "directory": spec.directory,
            "array_job": None if record.index is None else job.batch.id,
            "array_index": record.index,
            "queue": record.queue or spec.queue or ",".join(spec.queues) or None,
            "priority": spec.priority,
            "time_limit": record.time_limit,
            "submitted": job.batch.time,
            "started": record.started,
            "ended": record.ended,
            "cpu_seconds": used.cpu_seconds if used else unmeasured,
            "peak_memory": used.peak_memory if used else unmeasured,
            "may_run_on": (unconfirmed := self.queue.attempts.may_run_on(job)),
        }
        if spec.checkpoint:
            view |= self.checkpoints.describe(job)
        if names := ",".join(unconfirmed[:20]):
            view["reason"] = (
                f"{view['reason']}; it may still run on {names}, which is silent, and is stopped when that returns"
            )
        return view

    def tasks(self, array: Job) -> dict[str, Any]:
        """How all tasks of an array stand."""
        last = array.id + array.batch.size - 1
        failed = self.archive.between(array.id, last, FAILED_TASKS, states=("failed", "timeout"))
        return {
            "tasks": self.archive.states(array.id, last),
            "failed_tasks": list(map(self.summary, failed)),
            "may_run_on": self.queue.attempts.tasks_may_run_on(array.batch),
        }

    def detail(self, job: Job) -> dict[str, Any]:
        """The summary, with what was asked for and each attempt."""
        spec, record = job.spec, job.record
        history = self.archive.attempts(job.id)
        if now := record.current:
            unknown = dict.fromkeys(("ended", "outcome", "exit_code"))
            history.append(
                {"number": now.number, "nodes": record.nodes, "started": now.assigned, **unknown, "reason": ""}
            )
        asked = ("command", "tasks_per_node", "cores_per_task", "memory", "gpus", "labels", "retries")
        return {
            **{name: getattr(spec, name) for name in asked},
            "dependencies": [
                {key: item for key, item in vars(each).items() if item is not None} for each in spec.dependencies
            ],
            "node_count": spec.nodes,
            "slots": (spec.tasks or spec.nodes * spec.tasks_per_node) * spec.cores_per_task,
            "array_size": None if record.index is None else job.batch.size,
            "output": job.output_file,
            "error": job.error_file,
            "history": history,
            **self.summary(job),
        }
