"""List repairs and what waits for one; pause, resume or retry them.

examples:
  nodemend repairs
  nodemend repairs 12                      one repair with its playbook's output (operators)
  nodemend repairs open                    the faults that are not repaired yet, and what happens next
  nodemend repairs pause --reason 'file server upgrade'
  nodemend repairs resume
  nodemend repairs retry 'n[3-4]'          start the ladders of held nodes afresh
  nodemend repairs test-notify             send a notice to the webhook and the mail addresses
"""

from __future__ import annotations

import argparse
from typing import Any

from ....plugins.module_utils.client import Client
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from ....plugins.module_utils.units import format_duration
from ...common.arguments import checked
from .. import show, spellings
from ..server import connect, newest

_ACTIONS = ("open", "pause", "resume", "retry", "test-notify")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", metavar="ID | ACTION", help=", ".join(_ACTIONS))
    parser.add_argument("nodes", nargs="*", metavar="NODES", help="for retry")
    parser.add_argument("--node", help="list only this node's")
    parser.add_argument(
        "--limit", type=checked(spellings.count), default=100, metavar="N", help="the latest N (default 100)"
    )
    parser.add_argument("--reason", default="", metavar="TEXT", help="for pause")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    action = args.action
    if action and not action.isdigit() and action not in _ACTIONS:
        raise NodemendError(f"{action!r} is neither a repair's id nor one of {', '.join(_ACTIONS)}")
    if action == "retry" and not args.nodes:
        raise NodemendError("retry needs the nodes, like n[3-4]")
    if action in ("pause", "resume") and (args.nodes or args.node):
        raise NodemendError(f"{action} is for the whole cluster; a drain keeps repairs off one node")
    if args.nodes and action != "retry":
        raise NodemendError(f"{args.nodes[0]!r} is one word too many; to list one node's repairs, use --node")
    client = connect()
    if action is None:
        return _list(client, args)
    if action == "open":
        incidents = _incidents(client, args.node)
        return show.as_json(incidents) if args.json else _show_incidents(incidents, "no open faults")
    if action.isdigit():
        repair = client.get(f"/v1/repairs/{int(action)}")
        return show.as_json(repair) if args.json else _show_one(repair)
    if action == "test-notify":
        client.post("/v1/notifications/test")
        show.note("it is on its way; `nodemend events --kind undelivered` says if it fails")
    elif action == "retry":
        if not (changed := set(client.post("/v1/remediation/retry", {"nodes": ",".join(args.nodes)})["changed"])):
            show.note("none of these nodes has an open fault")
        for each in client.get("/v1/incidents"):
            if each["node"] in changed and each["obstacle"]:
                show.note(f"nothing will mend {each['fault']} on {each['node']} for now: {each['status']}")
    else:
        client.post(f"/v1/remediation/{action}", {"reason": args.reason})
    return 0


def _list(client: Client, args: argparse.Namespace) -> int:
    repairs = newest(client, "/v1/repairs", args.limit, node=args.node)
    if args.json:
        return show.as_json(repairs)
    show.table(
        ("ID", "STARTED", "NODE", "FAULT", "PLAYBOOK", "TOOK", "OUTCOME", "CAUSE"),
        (
            (
                r["id"],
                show.moment(r["started"]),
                r["node"],
                r["fault"],
                r["playbook"],
                _took(r),
                r["outcome"],
                r["cause"],
            )
            for r in repairs
        ),
        "no repairs",
    )
    if incidents := _incidents(client, args.node):
        print()
        _show_incidents(incidents, "")
    if paused := client.get("/v1/remediation")["paused"]:
        show.note(f"repairs are paused by {paused}")
    return 0


def _incidents(client: Client, node: str | None) -> list[dict[str, Any]]:
    return [incident for incident in client.get("/v1/incidents") if node in (None, incident["node"])]


def _show_incidents(incidents: list[dict[str, Any]], empty: str) -> int:
    rows = ((i["node"], i["fault"], show.moment(i["since"]), i["tries"], i["status"]) for i in incidents)
    return show.table(("NODE", "OPEN FAULT", "SINCE", "TRIES", "NOW"), rows, empty)


def _show_one(repair: dict[str, Any]) -> int:
    plain = {name: repair[name] for name in ("id", "node", "fault", "cause", "playbook", "outcome", "detail")}
    show.record({**plain, "started": show.moment(repair["started"]), "took": _took(repair)})
    if repair["output"]:
        print("", *map(printable, repair["output"].expandtabs().split("\n")), sep="\n")
    return 0


def _took(repair: dict[str, Any]) -> str:
    return "" if repair["duration"] is None else format_duration(repair["duration"])
