"""Show what checkpointed jobs hold in the job storage, and your quota there.

Operators see everyone's. A checkpoint also keeps the old versions of files that the job has changed since.

example:
  nodemend usage
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.units import format_size
from .. import show
from ..server import connect
from .jobs import LIVE


def configure(parser: argparse.ArgumentParser) -> None:
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    client = connect()
    jobs = client.get("/v1/storage/usage")
    storage = client.get("/v1/storage/quotas")
    if args.json:
        users = {each["user"]: each for each in storage["users"]}
        return show.as_json([{**job, "quota": users.get(job["user"])} for job in jobs])
    rows = [
        (
            job["job"],
            job["user"],
            job["state"] + ", unprotected" * (job["state"] in LIVE and not job["protected"]),
            "unknown" if job["files"] is None else format_size(job["files"]),
            job["checkpoints"],
            format_size(job["images"]),
            show.moment(job["expires"]) or "its results come back",
        )
        for job in jobs
    ]
    headings = ("JOB", "USER", "STATE", "FILES", "CHECKPOINTS", "IMAGES", "KEPT UNTIL")
    show.table(headings, rows, "No job holds anything in the job storage.")
    if storage["size"]:
        print(f"\nThe job storage has {format_size(storage['free'])} free of {format_size(storage['size'])}.")
    quotas = [(each["user"], format_size(each["used"]), format_size(each["quota"])) for each in storage["users"]]
    return show.table(("USER", "USED", "QUOTA"), quotas)
