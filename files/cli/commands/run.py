"""Inside a batch script of Slurm's, run a command so that it survives preemption, the time limit and requeue.

The command works on a copy of this directory, and its results come back when it ends. When Slurm runs the script
again, the same line goes on from its checkpoint; if it had ended, it repeats its output and status.

examples:
  nodemend run --checkpoint-every 30m -- ./solver input.dat
  nodemend run --checkpoint-every 1h --restart 'gmx mdrun -cpi' -- gmx mdrun
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import sys
import time
from typing import Any

from ....plugins.module_utils.client_config import read_client_config
from ....plugins.module_utils.errors import NodemendError, Unreachable
from ....plugins.module_utils.local_socket import ask_agent
from ....plugins.module_utils.messages.jobs import LIVE_STATES
from .. import checkpoint_options, show

AGENT_PATIENCE = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."
    checkpoint_options.add_options(parser)
    parser.add_argument("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    spec = _spec(args)
    socket = read_client_config().get("socket")
    if not socket:
        raise NodemendError("the client's config names no socket, so this host's agent cannot be asked")
    key = _ask(socket, AGENT_PATIENCE, "slurm_run", spec=spec)
    copied, said = 0, ""
    while True:
        state = _ask(socket, float("inf"), "slurm_run_state", key=key)
        copied = _copy(state["output"], copied) if state["output"] else copied
        if state["reason"] not in ("", said):
            said = state["reason"]
            show.note(f"job {state['job']}: {said}" if state["job"] else said)
        if state["state"] not in LIVE_STATES:
            return 0 if state["state"] == "completed" else state["exit_code"] or 1
        time.sleep(0.25)


def _spec(args: argparse.Namespace) -> dict[str, Any]:
    job = os.environ.get("SLURM_JOB_ID", "")
    if not job.isdecimal() or "NODEMEND_JOB_ID" in os.environ:
        raise NodemendError("this is for batch scripts that Slurm runs; elsewhere use `nodemend submit`")
    command = args.words[1:] if args.words[:1] == ["--"] else args.words
    if not command and not args.from_checkpoint:
        raise NodemendError("name a command after --")
    # Slurm keeps the time, and a checkpoint is taken whenever it takes the node back.
    args.checkpoint_at_limit, args.checkpointable = None, True
    os.umask(umask := os.umask(0o077))
    return {
        "slurm_job": int(job),
        "command": command,
        "directory": os.getcwd(),
        "environment": dict(os.environ),
        "umask": umask,
        "cores_per_task": len(os.sched_getaffinity(0)),
        "checkpoint": checkpoint_options.spec_from(args),
    }


def _ask(socket: str, patience: float, request: str, **arguments: object) -> Any:
    """The agent may be restarting. The command goes on meanwhile."""
    deadline = time.monotonic() + patience
    while True:
        try:
            return ask_agent(socket, request, 30, **arguments)
        except Unreachable:
            if time.monotonic() > deadline:
                raise
        time.sleep(1)


def _copy(path: str, offset: int) -> int:
    """Print what is new in the command's output. The file of an attempt that was replaced may be gone."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(offset)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return file.tell()
    return offset
