"""Remove the checkpoints and files that ended jobs hold in the job storage.

Results that have not come back are removed only with --force.

example:
  nodemend purge 17 18
"""

from __future__ import annotations

import argparse

from ..server import connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", nargs="+", type=job_id, metavar="ID")
    parser.add_argument("--force", action="store_true", help="also results that have not come back")


def run(args: argparse.Namespace) -> int:
    client = connect()
    for check in (True, False):
        for job in args.jobs:
            client.post(f"/v1/jobs/{job}/purge", {"force": args.force, "check": check})
    return 0
