"""Create, list and revoke invitations, with which cloud machines and stateless nodes join as compute nodes.

examples:
  nodemend invitation create --prefix cloud- --places 20 --expires 2h
  nodemend invitation create --stateless --prefix node --places 500 --expires 7d
  nodemend invitation list
  nodemend invitation revoke 3
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.units import parse_duration
from ...common.arguments import checked
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    actions, duration = parser.add_subparsers(dest="action", required=True), checked(parse_duration)
    create = actions.add_parser("create", help="print a new invitation, this once")
    create.add_argument("--prefix", default="", help="what the machines' names must start with")
    create.add_argument("--places", type=int, default=1, metavar="N", help="how many may join; default 1")
    create.add_argument("--expires", type=duration, default="1h", metavar="TIME", help="default 1h")
    create.add_argument(
        "--forget-after",
        type=duration,
        default="1h",
        metavar="TIME",
        help="forget one that is down so long; default 1h",
    )
    create.add_argument("--stateless", action="store_true", help="those that have joined may again, at each boot")
    show.add_json(actions.add_parser("list", help="list those that can still be used"))
    actions.add_parser("revoke", help="withdraw one; machines that have joined stay").add_argument("id", type=int)


def run(args: argparse.Namespace) -> int:
    client = connect()
    if args.action == "create":
        terms = {"prefix": args.prefix, "places": args.places, "forget_after": args.forget_after}
        terms |= {"seconds": args.expires, "stateless": args.stateless}
        print(client.post("/v1/invitations", terms)["invitation"])
        return 0
    if args.action == "revoke":
        client.post("/v1/invitations/revoke", {"id": args.id})
        return 0
    found = client.get("/v1/invitations")
    if args.json:
        return show.as_json(found)
    kinds = {False: "cloud", True: "stateless"}
    rows = [
        (
            each["id"],
            each["user"],
            each["places"],
            show.moment(each["expires"]),
            kinds[each["stateless"]],
            each["prefix"],
        )
        for each in found
    ]
    return show.table(("ID", "USER", "PLACES", "EXPIRES", "FOR", "PREFIX"), rows, "no invitations")
