"""List the nodes, with why any takes no jobs.

examples:
  nodemend nodes
  nodemend nodes --state gated
  nodemend nodes 'n[1-8]' --json
"""

from __future__ import annotations

import argparse
from typing import Any

from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="only these")
    parser.add_argument("--state", choices=("ready", "gated", "drained", "down"), help="only in this state")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    nodes = connect().get("/v1/nodes", nodes=",".join(args.nodes) or None, state=args.state)
    if args.json:
        return show.as_json(nodes)
    rows = [(node["name"], node["state"], f"{node['slots_used']}/{node['slots']}", _reason(node)) for node in nodes]
    return show.table(("NAME", "STATE", "SLOTS", "REASON"), rows, "no nodes")


def _reason(node: dict[str, Any]) -> str:
    reason = node["reason"] or "".join(f"maintenance {show.window(window)}" for window in node["windows"][:1])
    return "; ".join(filter(None, (show.UNHEARD * node["unheard"], reason)))
