"""Vouch that nothing runs on nodes that are down (operators).

Their jobs then start again elsewhere. Be sure:
a job that still runs there would write the same files as its new attempt.

example:
  nodemend fence n7
"""

from __future__ import annotations

import argparse

from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")


def run(args: argparse.Namespace) -> int:
    connect().post("/v1/nodes/fence", {"nodes": ",".join(args.nodes)})
    return 0
