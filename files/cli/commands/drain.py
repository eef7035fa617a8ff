"""Keep new jobs off nodes until you resume them, or for a maintenance window (operators).

Running jobs go on; with --migrate, checkpointed ones move to other nodes. No repair and no passing check
lifts a drain. A new reason replaces your own, and is added to another operator's.

With --until it is a window, which begins and ends by itself. No job starts whose time limit reaches into it,
checkpointed jobs leave before it, and inside it nothing is repaired, alerted or counted against availability.
A TIME is ISO 8601, local unless it names a zone, or is counted from now, like +2h.

examples:
  nodemend drain 'n[3-4]' --reason 'new memory on Friday'
  nodemend drain 'n[1-64]' --from 2027-03-05T08:00 --until 2027-03-05T18:00 --reason 'new switches'
"""

from __future__ import annotations

import argparse
from collections import defaultdict

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.ranges import fold
from ...common.arguments import checked
from .. import show, spellings
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")
    parser.add_argument("--reason", metavar="TEXT", help="shown to all users; a window needs none")
    parser.add_argument("--migrate", action="store_true", help="checkpoint its jobs, and go on with them elsewhere")
    moment = checked(spellings.moment)
    parser.add_argument("--from", dest="start", type=moment, metavar="TIME", help="a window's start (default: now)")
    parser.add_argument("--until", dest="end", type=moment, metavar="TIME", help="its end")


def run(args: argparse.Namespace) -> int:
    if args.start is not None or args.end is not None:
        return _plan_window(args)
    if args.reason is None:
        raise NodemendError("say why with --reason, or for how long with --until")
    client, nodes = connect(), ",".join(args.nodes)
    answer, earlier = client.post("/v1/nodes/drain", {"nodes": nodes, "reason": args.reason}), defaultdict(list)
    replaced = set(answer["replaced"])
    for name, drain in answer["earlier"].items():
        earlier["replaces" if name in replaced else "is added to", drain["by"], drain["reason"]].append(name)
    for (fate, by, reason), names in earlier.items():
        show.note(f"{fold(names)} was drained already; your reason {fate} that of {by}: {reason}")
    if args.migrate:
        jobs = client.post("/v1/nodes/migrate", {"nodes": nodes})
        for name, words in (("moving", "moving"), ("staying", "staying, since a move would lose their work")):
            if jobs[name]:
                print(f"{words}: job {', '.join(map(str, jobs[name]))}")
    return 0


def _plan_window(args: argparse.Namespace) -> int:
    if args.end is None:
        raise NodemendError("--from needs --until")
    body = {
        "nodes": ",".join(args.nodes),
        "start": args.start,
        "end": args.end,
        "reason": args.reason or "planned work",
    }
    answer = connect().post("/v1/nodes/windows", body)
    print(f"maintenance of {answer['nodes']} from {show.moment(answer['start'])} until {show.moment(answer['end'])}")
    if answer["staying"]:
        jobs = ", ".join(map(str, answer["staying"]))
        show.note(f"these have no checkpoints, and may still run when it begins: job {jobs}")
    return 0
