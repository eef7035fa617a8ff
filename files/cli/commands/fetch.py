"""Bring back the files that a job made in its private directory.

They go to the directory that the job was submitted from. A file that the job never saw is kept, and the job's is put
beside it. An interrupted fetch goes on where it stopped.

examples:
  nodemend fetch 17
  nodemend fetch 17 --to results
  nodemend fetch --list
"""

from __future__ import annotations

import argparse
import os
from typing import Any

from ....plugins.module_utils.client import Client
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import format_size
from .. import job_volume, show, transfers
from ..server import connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    which, how = parser.add_mutually_exclusive_group(required=True), parser.add_mutually_exclusive_group()
    which.add_argument("job", nargs="?", type=job_id, metavar="ID")
    which.add_argument("--list", action="store_true", help="show the results that wait on the server")
    how.add_argument("--to", metavar="DIR", help="put the files here")
    how.add_argument("--discard", action="store_true", help="delete the results from the server, fetched or not")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    client = connect()
    if args.list:
        rows = _waiting(client)
        cells = ([row["job"], row["user"], row["node"], format_size(row["size"])] for row in rows)
        return show.as_json(rows) if args.json else show.table(["JOB", "USER", "NODE", "SIZE"], cells, "nothing waits")
    if args.discard:
        transfers.discard_results(client, args.job)
        return 0
    job = client.get(f"/v1/jobs/{args.job}")
    destination = args.to and os.path.abspath(args.to)
    problems: list[str] = []
    if job.get("volume"):
        delivery = job_volume.fetch(client, job, destination)
        destination = destination or job["submit_directory"]
        for note in delivery.notes():
            show.note(note)
    else:
        destination = destination or _own_directory(client, job)
        delivery, problems = transfers.fetch_results(client, args.job, destination)
    copied = delivery.copied
    if args.json:
        show.as_json({"directory": destination, "files": copied, "problems": problems, "conflicts": delivery.notes()})
    elif copied or not problems:
        show.note(f"fetched {copied} file{'s' * (copied != 1)} into {destination}")
    return 1 if problems else 0


def _own_directory(client: Client, job: dict[str, Any]) -> str:
    if job["user"] != client.get("/v1/whoami")["name"]:
        raise NodemendError(f"job {job['id']} is {job['user']}'s; say with --to where your copy goes")
    if not os.path.isdir(job["directory"]):
        raise NodemendError(f"there is no directory {job['directory']} here; say with --to where the files go")
    return str(job["directory"])


def _waiting(client: Client) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    while page := client.get("/v1/results", start=rows[-1]["job"] + 1 if rows else 0):
        rows += page
    return rows
