"""Print a link that signs a browser in to the web pages.

The link works once, within five minutes. `nodemend token list` shows the browsers that are signed in.

examples:
  nodemend web
  nodemend web --wall
"""

from __future__ import annotations

import argparse
import sys

from ....plugins.module_utils.units import format_duration, parse_duration
from ...common.arguments import checked
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--wall", action="store_true", help="for a shared screen: it shows no jobs and cannot act")
    parser.add_argument(
        "--expires",
        type=checked(parse_duration),
        metavar="TIME",
        help="how long the browser stays signed in (default 12h; 365d with --wall)",
    )


def run(args: argparse.Namespace) -> int:
    client = connect()
    seconds = parse_duration("365d" if args.wall else "12h") if args.expires is None else args.expires
    link = client.post("/v1/browsers/links", {"seconds": seconds, "wall": args.wall})
    print(client.server.rstrip("/") + link["path"])
    if sys.stdout.isatty():
        show.note(f"open it within {format_duration(link['valid_for'])}; it works once")
    return 0
