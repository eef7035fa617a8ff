"""Create, list and revoke tokens, for scripts and remote use.

examples:
  export NODEMEND_TOKEN=$(nodemend token create --label laptop --expires 30d)
  nodemend token list
  nodemend token revoke 3
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.units import parse_duration
from ...common.arguments import checked
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="print a new token, this once")
    create.add_argument("--label", default="", help="what it is for")
    create.add_argument("--expires", type=checked(parse_duration), default="90d", metavar="TIME", help="default 90d")
    create.add_argument("--operator", action="store_true", help="give it your rights as an operator")
    show.add_json(actions.add_parser("list", help="list the valid ones"))
    actions.add_parser("revoke", help="end one at once").add_argument("id", type=int)


def run(args: argparse.Namespace) -> int:
    client = connect()
    if args.action == "create":
        terms = {"label": args.label, "seconds": args.expires, "operator": args.operator}
        print(client.post("/v1/tokens", terms)["token"])
        return 0
    if args.action == "revoke":
        client.post("/v1/tokens/revoke", {"id": args.id})
        return 0
    tokens = client.get("/v1/tokens")
    if args.json:
        return show.as_json(tokens)
    rows = [
        (each["id"], each["user"], "yes" if each["operator"] else "no", show.moment(each["expires"]), each["label"])
        for each in tokens
    ]
    return show.table(("ID", "USER", "OPERATOR", "EXPIRES", "LABEL"), rows, "no tokens")
