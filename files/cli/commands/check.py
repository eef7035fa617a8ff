"""Run this machine's health checks once. It needs no server and changes nothing.

examples:
  nodemend check
  nodemend check --config checks.yml --host n042
  nodemend check --only disk --only mount --json

The exit status is a Nagios plugin's: 0 if all pass, 1 for a warning, 2 for a failure,
and 3 if a check does not know or the config is wrong.
"""

from __future__ import annotations

import argparse
import gc
from collections import Counter

from ....plugins.module_utils.errors import NodemendError
from .. import show

STATUS = {"pass": (0, "OK"), "warn": (1, "WARNING"), "fail": (2, "CRITICAL"), "unknown": (3, "UNKNOWN")}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the checks to run; by default those of this host's agent")
    parser.add_argument("--host", metavar="NAME", help="choose the checks that a host of this name would run")
    parser.add_argument("--only", action="append", metavar="CHECK", help="run just this check; may be repeated")
    show.add_json(parser)
    # A monitoring system would read the usual status of a usage error, 2, as a sick node.
    leave = parser.exit
    parser.exit = lambda status=0, message=None: leave(status and STATUS["unknown"][0], message)  # type: ignore[method-assign]


def run(args: argparse.Namespace) -> int:
    # Most of the command's time goes into loading code, in which the collector would find nothing.
    gc.disable()
    from ....plugins.module_utils.checks.catalog import select
    from ....plugins.module_utils.checks.standalone import sweep_once, worst
    from ..check_config import read_checks

    try:
        checks, places = read_checks(args.config)
        health = sweep_once(select(checks, args.only), **{**vars(places), "name": args.host or places.name})
    except NodemendError as error:
        show.note(str(error))
        return STATUS["unknown"][0]
    # It would also run at the exit.
    gc.freeze()
    status = worst(health)
    code, word = STATUS[status]
    if args.json:
        show.as_json(health.results)
        return code
    tally: Counter[str] = Counter(result.status for result in health.results)
    first = next((f"{r.name}: {r.message}; " for r in health.results if code and r.status == status), "")
    print(f"{word}: {first}" + (", ".join(f"{tally[key]} {key}" for key in STATUS if key in tally) or "no checks"))
    show.table(("CHECK", "STATUS", "MESSAGE"), [(r.name, r.status, r.message) for r in health.results])
    return code
