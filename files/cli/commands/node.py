"""Show one node, with what each check saw.

example:
  nodemend node n2
"""

from __future__ import annotations

import argparse
from urllib.parse import quote

from ....plugins.module_utils.units import format_size
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    client = connect()
    node = client.get(f"/v1/nodes/{quote(args.name, safe='')}")
    if args.json:
        return show.as_json(node)
    drain = node["drain"]
    unprotected = {job["id"] for job in client.get("/v1/jobs", node=node["name"]) if job["unprotected"]}
    show.record(
        {
            **{name: node[name] for name in ("name", "state", "reason", "labels", "scheduler")},
            "drained": drain and f"by {drain['by']} at {show.moment(drain['time'])}",
            "maintenance": "; ".join(map(show.window, node["windows"])),
            "slots": f"{node['slots_used']} of {node['slots']} in use",
            "memory": format_size(node["memory"]),
            "GPUs": node["gpus"] or None,
            "jobs": [f"{job} (unprotected)" if job in unprotected else job for job in node["jobs"]]
            + node["foreign_jobs"],
            "last seen": "; ".join(filter(None, (show.moment(node["last_seen"]), show.UNHEARD * node["unheard"]))),
            "may still run": node["strays"],
            "clearing": node["clearing"],
        }
    )
    if node["checks"]:
        print()
    return show.table(
        ("CHECK", "STATUS", "MESSAGE"), [(each["name"], each["status"], each["message"]) for each in node["checks"]]
    )
