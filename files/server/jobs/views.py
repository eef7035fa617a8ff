"""Jobs as users see them. A job's environment and script are never shown."""

from dataclasses import dataclass
from typing import Any

from ..checkpoints.views import CheckpointViews
from .archive import Archive
from .queue import Queue
from .records import Job


@dataclass
class JobViews:
    archive: Archive
    queue: Queue
    checkpoints: CheckpointViews

    def summary(self, job: Job) -> dict[str, Any]:
        """What a listing shows."""
        record, spec = job.record, job.spec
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
            "queue": spec.queue,
            "priority": spec.priority,
            "time_limit": record.time_limit,
            "submitted": job.batch.time,
            "started": record.started,
            "ended": record.ended,
        }
        return view | self.checkpoints.describe(job) if spec.checkpoint else view

    def detail(self, job: Job) -> dict[str, Any]:
        """The summary, with what was asked for and each attempt."""
        spec, record = job.spec, job.record
        history = self.archive.attempts(job.id)
        if now := record.current:
            unknown = dict.fromkeys(("ended", "outcome", "exit_code"))
            history.append(
                {"number": now.number, "nodes": record.nodes, "started": now.assigned, **unknown, "reason": ""}
            )
        asked = ("command", "tasks_per_node", "cores_per_task", "memory", "gpus", "labels", "retries", "dependencies")
        return {
            **{name: getattr(spec, name) for name in asked},
            "node_count": spec.nodes,
            "array_size": None if record.index is None else job.batch.size,
            "output": job.output_file,
            "history": history,
            **self.summary(job),
        }
