"""Keep new jobs off nodes until you resume them (operators).

Running jobs go on; with --migrate, checkpointed ones move to other nodes. No repair and no passing check
lifts a drain.

example:
  nodemend drain 'n[3-4]' --reason 'new memory on Friday'
"""

from __future__ import annotations

import argparse

from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="shown to all users")
    parser.add_argument("--migrate", action="store_true", help="checkpoint its jobs, and go on with them elsewhere")


def run(args: argparse.Namespace) -> int:
    client, nodes = connect(), ",".join(args.nodes)
    client.post("/v1/nodes/drain", {"nodes": nodes, "reason": args.reason})
    if args.migrate:
        jobs = client.post("/v1/nodes/migrate", {"nodes": nodes})
        for name, words in (("moving", "moving"), ("staying", "staying, since a move would lose their work")):
            if jobs[name]:
                print(f"{words}: job {', '.join(map(str, jobs[name]))}")
    return 0
