"""Cancel jobs. An array's id cancels all its tasks.

examples:
  nodemend cancel 17 18
  nodemend cancel 20_3
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.ranges import fold
from .. import show
from ..server import connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", type=job_id, nargs="+", metavar="ID")


def run(args: argparse.Namespace) -> int:
    client = connect()
    # A wrong id among several cancels none.
    for number in args.jobs if len(args.jobs) > 1 else ():
        client.get(f"/v1/jobs/{number}")
    for number in args.jobs:
        answer = client.post(f"/v1/jobs/{number}/cancel")
        if not answer["cancelled"]:
            show.note(f"job {number} has already ended, or been cancelled")
        elif silent := answer.get("may_run_on"):
            show.note(f"job {number} may still run on {fold(silent)}, which is silent; it is stopped when that returns")
    return 0
