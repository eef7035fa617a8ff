"""Lift a drain, or else end the maintenance window that a node is in (operators).

examples:
  nodemend resume 'n[3-4]'
  nodemend resume 'n[3-4]' --windows
"""

from __future__ import annotations

import argparse

from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")
    parser.add_argument("--windows", action="store_true", help="call off all their windows, and leave drains alone")


def run(args: argparse.Namespace) -> int:
    answer = connect().post("/v1/nodes/resume", {"nodes": ",".join(args.nodes), "windows": args.windows})
    for name, reason in answer["not_ready"].items():
        show.note(f"{name} still takes no jobs: {reason}")
    if answer["planned"] and not args.windows:
        show.note(f"maintenance is still planned for {answer['planned']}; --windows calls it off")
    return 0
