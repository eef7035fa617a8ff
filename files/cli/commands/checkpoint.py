"""Checkpoint a running job now, and wait until that is safely stored.

The job must have been submitted with --checkpointable, --checkpoint-every or their like. It goes on running.

example:
  nodemend checkpoint 17
"""

from __future__ import annotations

import argparse
import sys

from ....plugins.module_utils.checkpoint_request import describe_checkpoint, take_checkpoint
from .. import show
from ..server import connect, job_id


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", type=job_id, metavar="ID")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    try:
        checkpoint = take_checkpoint(connect(patience=20), args.job, _show_progress)
    finally:
        _show_progress("")
    if args.json:
        return show.as_json(checkpoint)
    print(describe_checkpoint(checkpoint))
    return 0


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
