"""Show what checkpointed jobs hold in the job storage.

Operators see everyone's. A checkpoint also keeps the old versions of files that the job has changed since.

example:
  nodemend usage
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.units import format_size
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    jobs = connect().get("/v1/storage/usage")
    if args.json:
        return show.as_json(jobs)
    rows = [
        (
            *(job[name] for name in ("job", "user", "state")),
            "unknown" if job["files"] is None else format_size(job["files"]),
            job["checkpoints"],
            format_size(job["images"]),
            show.moment(job["expires"]) or "its results come back",
        )
        for job in jobs
    ]
    headings = ("JOB", "USER", "STATE", "FILES", "CHECKPOINTS", "IMAGES", "KEPT UNTIL")
    return show.table(headings, rows, "No job holds anything in the job storage.")
