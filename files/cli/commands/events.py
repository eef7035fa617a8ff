"""List what has happened to nodes and to your jobs.

examples:
  nodemend events
  nodemend events --node n2 --limit 20
  nodemend events --job 17 --json
"""

from __future__ import annotations

import argparse

from ...common.arguments import checked
from .. import show, spellings
from ..server import connect, newest


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--node", help="only this node's")
    parser.add_argument("--job", type=int, metavar="ID", help="only this job's")
    parser.add_argument("--kind", help="only of this kind")
    parser.add_argument(
        "--limit", type=checked(spellings.count), default=200, metavar="N", help="the latest N (default 200)"
    )
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    events = newest(connect(), "/v1/events", args.limit, node=args.node, job=args.job, kind=args.kind)
    if args.json:
        return show.as_json(events)
    rows = [
        (show.moment(event["time"]), event["node"], event["job"], event["kind"], event["message"]) for event in events
    ]
    return show.table(("TIME", "NODE", "JOB", "KIND", "MESSAGE"), rows, "no events")
