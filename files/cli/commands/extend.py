"""Change a job's time limit, also while it runs (operators).

example:
  nodemend extend 17 --time 48h
"""

from __future__ import annotations

import argparse

from ...common.arguments import checked
from .. import spellings
from ..server import connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=job_id, metavar="ID")
    parser.add_argument(
        "--time", type=checked(spellings.time_limit), required=True, help="the whole new limit, like 48h"
    )


def run(args: argparse.Namespace) -> int:
    connect().post(f"/v1/jobs/{args.job}/time-limit", {"seconds": args.time or None})
    return 0
