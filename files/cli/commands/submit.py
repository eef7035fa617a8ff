"""Queue a job, and print its id.

The job starts in the current directory with your environment. A script's #SBATCH lines count as options.

examples:
  nodemend submit job.sh input.dat
  nodemend submit --wait --time 10m -- make test
  nodemend submit --nodes 2 --tasks-per-node 16 -- mpirun ./solver
  nodemend submit --array 1-100%8 --mem 4G sweep.sh
  nodemend submit --nodes 4 --checkpoint-every 30m job.sh
  nodemend submit --input . --label cloud job.sh
  nodemend submit --from-checkpoint 17 --time 2d
"""

from __future__ import annotations

import argparse
import os
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from .. import checkpoint_options, job_options, show
from ..server import connect
from .wait import wait_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] (SCRIPT [ARGUMENT...] | -- COMMAND...)"
    parser.add_argument(
        "-W", "--wait", action="store_true", default=None, help="wait for the job, and exit with its status"
    )
    job_options.add_job_options(parser)
    checkpoint_options.add_options(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    spec = _spec(args)
    client = connect(patience=20)
    if wish := checkpoint_options.spec_from(args):
        spec["checkpoint"] = wish
        checkpoint_options.check_size(client, spec)
    elif args.input is not None:
        from .. import transfers

        spec["upload"] = transfers.upload_inputs(client, args.input)
    answer = client.post("/v1/jobs", {"spec": spec, "key": os.urandom(16).hex()}, timeout=120)
    try:
        os.write(1, b"%d\n" % answer["id"])
    except OSError as error:
        show.note(f"job {answer['id']} is queued, but its id could not be printed: {error.strerror}")
    for message in answer["notes"]:
        show.note(message)
    status = wait_for(client, answer["id"]) if args.wait else 0
    if args.wait and "upload" in spec and transfers.fetch_results(client, answer["id"], spec["directory"]).problems:
        return status or 1
    return status


def _spec(args: argparse.Namespace) -> dict[str, Any]:
    if args.words in ([], ["--"]):
        if args.from_checkpoint:
            return job_options.to_spec(args, os.environ)
        raise NodemendError("name a script, or a command after --")
    first, *rest = args.words
    os.umask(umask := os.umask(0o077))
    if first == "--":
        spec = {"name": printable(os.path.basename(rest[0]))[:256], **job_options.to_spec(args, os.environ)}
    else:
        from ..job_script import read_script, script_spec

        # The output of a job that runs on uploaded inputs goes to the server, where `logs` can follow it.
        args.uploads = args.input is not None and not checkpoint_options.spec_from(args)
        spec, options, notes = script_spec(read_script(first), first, args, os.environ)
        args.wait = options.wait
        for message in notes:
            show.note(message)
    return {**spec, "command": rest, "umask": umask}
