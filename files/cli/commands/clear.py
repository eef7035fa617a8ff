"""Say that the cause of a held fault is gone (operators).

A fault from the kernel log, or of a check that keeps bouncing, stays until it is cleared.
The node returns once that check and its test job pass.

example:
  nodemend clear n7 kernel_log
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.ranges import fold
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="+", metavar="NODES")
    parser.add_argument("fault", metavar="FAULT", help="its name, as `nodemend nodes` shows it before the colon")


def run(args: argparse.Namespace) -> int:
    if away := connect().post("/v1/nodes/clear", {"nodes": ",".join(args.nodes), "fault": args.fault})["away"]:
        show.note(f"{fold(away)} is down; the fault is cleared when its agent is back")
    return 0
