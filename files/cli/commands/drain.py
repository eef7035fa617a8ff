"""Keep new jobs off nodes until you resume them (operators).

Running jobs go on. No repair and no passing check lifts a drain.

example:
  nodemend drain 'n[3-4]' --reason 'new memory on Friday'
"""

from __future__ import annotations

import argparse

from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="shown to all users")


def run(args: argparse.Namespace) -> int:
    connect().post("/v1/nodes/drain", {"nodes": ",".join(args.nodes), "reason": args.reason})
    return 0
