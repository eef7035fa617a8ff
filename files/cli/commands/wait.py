"""Wait for a job to end, and exit with its status.

The status is 124 after a time limit and 143 after a cancellation. An array gives that of its first bad task.

example:
  nodemend wait 17 && echo done
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.client import Client
from .. import show
from ..server import WHILE_WAITING, connect, job_id

_STATUS = {"completed": 0, "timeout": 124, "cancelled": 143}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=job_id, metavar="ID")


def run(args: argparse.Namespace) -> int:
    return wait_for(connect(), args.job)


def wait_for(client: Client, number: str | int) -> int:
    """The job's exit status, once it has one."""
    job = client.get(f"/v1/jobs/{number}/end")
    client.patience = WHILE_WAITING
    while job is None:
        job = client.get(f"/v1/jobs/{number}/end", wait=50, timeout=70)
    if job["state"] != "completed" or job["reason"]:
        show.note(f"job {job['id']} {job['state']}: {job['reason']}")
    for conflict in job["conflicts"]:
        show.note(f"job {number}: {conflict}")
    return _STATUS.get(job["state"], job["exit_code"] or 1)
