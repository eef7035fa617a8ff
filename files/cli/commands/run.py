"""Inside a batch script of Slurm's, run a command so that it survives a dead node, preemption and the time limit.

The command runs on all the job's nodes, and its results come back when it ends. When Slurm runs the script again, the
same line goes on from its checkpoint; if it had ended, it repeats its output and status. Without --checkpoint-every,
checkpoints are taken only when Slurm takes the nodes back, and a dead node costs all the work since.

examples:
  nodemend run --checkpoint-every 30m -- mpirun ./solver input.dat
  nodemend run --checkpoint-every 1h --restart 'srun gmx_mpi mdrun -cpi' -- srun gmx_mpi mdrun
"""

from __future__ import annotations

import argparse
import os
from typing import Any

from ....plugins.module_utils.client_config import read_client_config
from ....plugins.module_utils.errors import NodemendError
from ...common.messages.slurm import ONLY_IN_BATCH
from .. import checkpoint_options, show
from ..slurm import anchor, streams, temporary_paths
from ..slurm.call import Call


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    checkpoint_options.add_options(parser)
    parser.add_argument("--anchor", help=argparse.SUPPRESS)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    if not os.environ.get("SLURM_JOB_ID", "").isdecimal() or "NODEMEND_JOB_ID" in os.environ:
        raise NodemendError("this is for batch scripts that Slurm runs; elsewhere use `nodemend submit`")
    socket = read_client_config().get("socket")
    if not socket:
        raise NodemendError(f"this host has no agent, by the client's config; {ONLY_IN_BATCH}")
    if args.anchor:
        return anchor.hold(socket, args.anchor)
    for note in temporary_paths.share(spec := _spec(args)):
        show.note(note)
    return Call(socket, spec).run()


def _spec(args: argparse.Namespace) -> dict[str, Any]:
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command and not args.from_checkpoint:
        raise NodemendError("name a command after --")
    # Slurm keeps the time, and a checkpoint is taken whenever it takes the nodes back.
    args.checkpoint_at_limit, args.continue_at_limit, args.checkpointable = None, None, True
    os.umask(umask := os.umask(0o077))
    layout = anchor.read_layout()
    # A job that goes on from another keeps that one's tasks.
    tasks = {} if args.from_checkpoint else {"tasks": sum(layout), "tasks_per_node": max(layout)}
    return {
        "slurm_job": int(os.environ["SLURM_JOB_ID"]),
        "command": command,
        "directory": os.getcwd(),
        "environment": {**os.environ, **streams.files()},
        "umask": umask,
        "nodes": len(layout),
        **tasks,
        "checkpoint": checkpoint_options.spec_from(args),
    }
