"""Jobs as users see them. A job's environment and script are never shown."""

from __future__ import annotations

import json
from typing import Any

from ...common.job_paths import output_path
from ..store import Store
from .jobs import Jobs
from .model import Job


def summary(jobs: Jobs, job: Job) -> dict[str, Any]:
    """What a listing shows."""
    record, spec = job.record, job.spec
    view = {
        "id": job.id,
        "name": spec.name,
        "user": job.user,
        "state": record.state,
        "reason": jobs.reason(job),
        "exit_code": record.exit_code,
        "nodes": record.nodes,
        "attempts": record.attempts,
        "checkpoints": [],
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
    return view | jobs.guardian.describe(job) if spec.checkpoint else view


def detail(jobs: Jobs, store: Store, job: Job) -> dict[str, Any]:
    """The summary, with what was asked for and each attempt."""
    spec, record = job.spec, job.record
    rows = store.query(
        "SELECT number, nodes, started, ended, outcome, exit_code, reason FROM attempts WHERE job = ?", (job.id,)
    )
    history = [{**row, "nodes": json.loads(row["nodes"])} for row in rows]
    if now := record.current:
        history.append(
            {
                "number": now.number,
                "nodes": record.nodes,
                "started": now.assigned,
                "ended": None,
                "outcome": None,
                "exit_code": None,
                "reason": "",
            }
        )
    asked = ("command", "tasks_per_node", "cores_per_task", "memory", "gpus", "labels", "retries", "dependencies")
    return {
        **{name: getattr(spec, name) for name in asked},
        "node_count": spec.nodes,
        "array_size": None if record.index is None else job.batch.size,
        "output": output_file(job),
        "history": history,
        **summary(jobs, job),
    }


def output_file(job: Job) -> str | None:
    """Where the job writes its output, if not to the server."""
    record = job.record
    if not job.spec.output:
        return None
    return output_path(
        job.spec.output, job.spec, job.id, job.user, next(iter(record.nodes), ""), job.batch.id, record.index
    )
