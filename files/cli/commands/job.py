"""Show one job, with what it used and its attempts. An array's id shows all its tasks, and then the first.

examples:
  nodemend job 17
  nodemend job 17_3 --json
"""

from __future__ import annotations

import argparse
import shlex
import time
from typing import Any

from ....plugins.module_utils.checkpoint_request import describe_interval, describe_progress
from ....plugins.module_utils.ranges import fold
from ....plugins.module_utils.units import format_duration, format_size
from ...common.figures import format_use
from .. import show
from ..server import connect, job_id
from .jobs import label, run_time


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=job_id, metavar="ID")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    job = connect().get(f"/v1/jobs/{args.job}")
    if args.json:
        return show.as_json(job)
    if "tasks" in job:
        _show_array(job)
    cpu, memory = format_use(job, time.time())
    show.record(
        {
            "job": label(job),
            **{name: job[name] for name in ("name", "user", "state", "reason")},
            "exit code": job["exit_code"],
            "command": shlex.join(job["command"]),
            **{name: job[name] for name in ("directory", "output", "error", "queue", "labels")},
            "nodes": fold(job["nodes"]) or job["node_count"],
            "slots per node": job["tasks_per_node"] * job["cores_per_task"],
            "memory per node": format_size(job["memory"]) if job["memory"] else None,
            "GPUs per node": job["gpus"] or None,
            "priority": job["priority"] or None,
            "time limit": job["time_limit"] and format_duration(job["time_limit"]),
            **{name: show.moment(job[name]) for name in ("submitted", "started", "ended")},
            "time": run_time(job),
            "CPU time": cpu,
            "peak memory": memory,
            "engine": job.get("engine"),
            "protected": "yes" if job["protected"] and not job["ended"] else job["unprotected"] and "no",
            "checkpoint every": describe_interval(job),
            "at the limit": "it is checkpointed, and queues again" if job.get("continue_at_limit") else None,
            "connects to": job.get("connect"),
            "connections": None if job["ended"] else job.get("connection_error"),
            "checkpointing": job.get("checkpointing") and describe_progress(job["checkpointing"]),
            "last checkpoint failed": job.get("checkpoint_error"),
            "results": "; ".join(job["conflicts"]),
        }
    )
    if job["checkpoints"]:
        print()
        show.table(
            ("CHECKPOINT", "TAKEN", "SIZE", "STORED", "PAUSE"),
            (
                (
                    each["number"],
                    show.moment(each["time"]),
                    format_size(each["size"]),
                    format_size(each["stored"]),
                    format_duration(each["pause"]),
                )
                for each in job["checkpoints"]
            ),
        )
    if job["history"]:
        print()
    rows = [
        (
            each["number"],
            fold(each["nodes"]),
            show.moment(each["started"]),
            each["outcome"] or "running",
            each["exit_code"],
            each["reason"],
        )
        for each in job["history"]
    ]
    return show.table(("ATTEMPT", "NODES", "STARTED", "OUTCOME", "EXIT", "REASON"), rows)


def _show_array(job: dict[str, Any]) -> None:
    counts = ", ".join(f"{count:,} {state}" for state, count in job["tasks"].items())
    show.record({"array": job["id"], "tasks": counts, "may still run on": fold(job["may_run_on"])})
    rows = [(label(task), task["state"], fold(task["nodes"]), task["reason"]) for task in job["failed_tasks"]]
    if rows:
        print()
        show.table(("FAILED TASK", "STATE", "NODES", "REASON"), rows)
    if more := job["tasks"].get("failed", 0) + job["tasks"].get("timeout", 0) - len(rows):
        print(f"and {more:,} more, which `nodemend jobs --all --array {job['id']}` lists")
    print()
