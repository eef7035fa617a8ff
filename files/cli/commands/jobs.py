"""List your jobs; operators see everyone's.

examples:
  nodemend jobs
  nodemend jobs --all --limit 20
  nodemend jobs --state failed --user alice --json
  nodemend jobs --all --name melt --node n7
"""

from __future__ import annotations

import argparse
import time
from typing import Any

from ....plugins.module_utils.units import format_duration
from ...common.arguments import checked
from .. import show, spellings
from ..server import connect, newest

LATEST = 1000
LIVE = ("pending", "running", "suspended")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="ended jobs too")
    parser.add_argument(
        "--state",
        choices=(*LIVE, "completed", "failed", "cancelled", "timeout"),
        metavar="STATE",
        help="only in this state",
    )
    parser.add_argument("--user", help="only this user's")
    parser.add_argument("--node", help="only those that are on this node; among ended jobs, those that ran there")
    parser.add_argument("--name", metavar="TEXT", help="only those with this in their name")
    parser.add_argument("--array", type=checked(spellings.count), metavar="ID", help="only this array's tasks")
    parser.add_argument(
        "--limit",
        type=checked(spellings.count),
        metavar="N",
        help=f"only the latest N (a table shows {LATEST} unless told)",
    )
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    limit = args.limit or (None if args.json else LATEST)
    filters = {name: getattr(args, name) for name in ("all", "state", "user", "node", "name", "array")}
    jobs = newest(connect(), "/v1/jobs", limit, **filters)
    if args.json:
        return show.as_json(jobs)
    if len(jobs) == limit and not args.limit:
        show.note(f"these are the latest {LATEST}; --limit or --state shows others")
    rows = [
        (label(job), job["name"][:40], job["user"], job["state"], run_time(job), _places(job["nodes"]), _reason(job))
        for job in jobs
    ]
    return show.table(
        ("ID", "NAME", "USER", "STATE", "TIME", "NODES", "REASON"),
        rows,
        "no jobs" if args.all or args.state else "no jobs are waiting or running; --all shows ended ones",
    )


def label(job: dict[str, Any]) -> str:
    """The id, and for a task its place in its array."""
    return str(job["id"]) if job["array_job"] is None else f"{job['id']} ({job['array_job']}_{job['array_index']})"


def run_time(job: dict[str, Any]) -> str:
    """Since the job first started."""
    return format_duration(max(0, (job["ended"] or time.time()) - job["started"])) if job["started"] else ""


def _reason(job: dict[str, Any]) -> str:
    return "; ".join(filter(None, (job["unprotected"] and f"unprotected: {job['unprotected']}", job["reason"])))


def _places(nodes: list[str]) -> str:
    return ",".join(nodes) if len(nodes) <= 3 else f"{nodes[0]} and {len(nodes) - 1} more"
