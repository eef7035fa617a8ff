"""Lift a drain (operators).

example:
  nodemend resume 'n[3-4]'
"""

from __future__ import annotations

import argparse

from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")


def run(args: argparse.Namespace) -> int:
    for name, reason in connect().post("/v1/nodes/resume", {"nodes": ",".join(args.nodes)})["not_ready"].items():
        show.note(f"{name} still takes no jobs: {reason}")
    return 0
