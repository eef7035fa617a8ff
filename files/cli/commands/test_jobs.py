"""List, set and remove test jobs, and show their results (operators).

examples:
  nodemend test-jobs
  nodemend test-jobs set mpi mpi.sh --validator check-mpi.sh --every 6h --timeout 2m
  nodemend test-jobs results --node n7
  nodemend test-jobs remove mpi
  nodemend test-jobs restore

A new or changed test job gates no node until it has passed on one.
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.ranges import fold
from ....plugins.module_utils.units import format_duration, parse_duration
from .. import show
from ..server import connect


def configure(parser: argparse.ArgumentParser) -> None:
    show.add_json(parser)
    parser.set_defaults(action=_list)
    actions = parser.add_subparsers(metavar="ACTION")
    put = actions.add_parser("set", help="add or replace a test job")
    put.set_defaults(action=_set)
    put.add_argument("name", metavar="NAME")
    put.add_argument("script", metavar="SCRIPT", help="must exit with 0")
    put.add_argument("--validator", metavar="SCRIPT", help="reads the output, and must exit with 0")
    put.add_argument("--every", metavar="TIME", help="how often an idle node runs it (1h)")
    put.add_argument("--timeout", metavar="TIME", help="when it counts as hung (5m)")
    put.add_argument("--after-failures", type=int, metavar="N", help="also run it when N jobs in a row fail (3)")
    put.add_argument("--max-slowdown", type=float, metavar="X", help="fail at X times the node's usual time (3)")
    put.add_argument("--slack", metavar="TIME", help="allow this much on top of that (10s)")
    put.add_argument("--label", action="append", dest="labels", metavar="LABEL", help="only on nodes with this label")
    results = actions.add_parser("results", help="show the latest results")
    results.set_defaults(action=_results)
    results.add_argument("name", nargs="?", metavar="NAME")
    results.add_argument("--node", metavar="NODE")
    results.add_argument("--limit", type=int, default=50, metavar="N")
    results.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON, with the output")
    remove = actions.add_parser("remove", help="remove a test job")
    remove.set_defaults(action=_remove)
    remove.add_argument("name", metavar="NAME")
    actions.add_parser("restore", help="put back the default test job").set_defaults(action=_restore)


def run(args: argparse.Namespace) -> int:
    return args.action(args) or 0


def _list(args: argparse.Namespace) -> int:
    tests = connect().get("/v1/test-jobs")
    if args.json:
        return show.as_json(tests)
    rows = [
        (t["name"], format_duration(t["every"]), t["labels"], fold(t["failing"]), _gates(t["doubt"])) for t in tests
    ]
    return show.table(("NAME", "EVERY", "LABELS", "FAILING", "GATES"), rows, "no test jobs")


def _gates(doubt: str) -> str:
    return f"no: {doubt}" if doubt else "yes"


def _set(args: argparse.Namespace) -> None:
    body = {key: getattr(args, key) for key in ("name", "after_failures", "max_slowdown", "labels")}
    body |= {key: _read(path) for key in ("script", "validator") if (path := getattr(args, key)) is not None}
    body |= {key: parse_duration(text) for key in ("every", "timeout", "slack") if (text := getattr(args, key))}
    connect().post("/v1/test-jobs", {key: value for key, value in body.items() if value is not None})


def _read(path: str) -> str:
    from ...common.messages.probes import MAX_SCRIPT

    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_SCRIPT + 1)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        text = ""
    if not text.strip() or "\0" in text or len(text) > MAX_SCRIPT:
        raise NodemendError(f"{path} must be a script in UTF-8 of at most {MAX_SCRIPT:,} characters")
    return text


def _results(args: argparse.Namespace) -> int:
    results = connect().get("/v1/test-results", test=args.name, node=args.node, limit=args.limit)[::-1]
    if args.json:
        return show.as_json(results)
    rows = [
        (show.moment(r["time"]), r["node"], r["test"], r["occasion"], r["status"], _took(r["seconds"]), r["message"])
        for r in results
    ]
    return show.table(("TIME", "NODE", "TEST", "OCCASION", "STATUS", "TOOK", "MESSAGE"), rows, "no results")


def _took(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def _remove(args: argparse.Namespace) -> None:
    from urllib.parse import quote

    connect().post(f"/v1/test-jobs/{quote(args.name, safe='')}/remove")


def _restore(args: argparse.Namespace) -> None:
    connect().post("/v1/test-jobs/restore")
