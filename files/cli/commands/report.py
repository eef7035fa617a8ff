"""Show availability, useful work, use by user and queue, times to repair, and what came before trouble.

examples:
  nodemend report
  nodemend report --days 7 --json
"""

from __future__ import annotations

import argparse
from typing import Any

from ....plugins.module_utils.units import format_duration
from ...common.arguments import checked
from ...common.figures import format_figure, format_share
from .. import show, spellings
from ..server import connect

SIGNS_SHOWN = 15
FATES = {"offered": "offered", "useful": "useful", "running": "running", "failed": "failed or cancelled"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--days", type=checked(spellings.count), default=30, metavar="N", help="UTC days, today included (default 30)"
    )
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    report = connect().get("/v1/report", days=args.days)
    if args.json:
        return show.as_json(report)
    hours, work = report["availability"], report["work"]
    show.record(
        {
            "period": f"since {show.moment(hours['since'])}",
            "availability": None if hours["share"] is None else format_share(hours["share"]),
            "node hours": ", ".join(
                f"{format_figure(hours[state])} {state}" for state in ("ready", "gated", "down", "drained")
            ),
            "attempts of jobs": f"{report['attempts']:,}, of which {report['failed_attempts']:,} failed",
            "useful work": None if work["share"] is None else f"{format_share(work['share'])} of the nodes' time",
            "core hours": ", ".join(f"{_hours(work[what])} {words}" for what, words in FATES.items()),
            "checkpoints saved": f"{_hours(report['saved'])} core hours in {report['restores']} restores",
            "lost": f"{_hours(work['lost'])} core hours since a checkpoint,"
            f" {_hours(work['lost_unprotected'])} in jobs with none",
        }
    )
    for subject in ("user", "queue"):
        print(f"\nUse by {subject}")
        headings = (subject.upper(), "ATTEMPTS", "FAILED", "CORE HOURS", "CPU HOURS", "LOST")
        show.table(headings, map(_share, report[f"{subject}s"]), "no job has run")
    print("\nTime to repair")
    faults = [*report["faults"], report["all_faults"]] if len(report["faults"]) > 1 else report["faults"]
    show.table(("FAULT", "COUNT", "OPEN", "BY PLAYBOOK", "MEDIAN", "90% WITHIN"), map(_fault, faults), "no faults")
    print("\nRepeat offenders")
    rows = [
        (each["node"], each["count"], format_duration(each["seconds"]), each["faults"]) for each in report["offenders"]
    ]
    show.table(("NODE", "FAULTS", "LASTING", "MOSTLY"), rows, "no node had more than one fault")
    print("\nIn the hour before faults (rates per 1,000 node hours)")
    show.table(
        ("SIGN", "FAULTS", "NODE HOURS", "RATE", "BASE RATE", "RATIO", "MOSTLY"),
        [(*_sign(each, 1000), each["faults"]) for each in report["before_faults"][:SIGNS_SHOWN]],
        "no warnings or unusual readings",
    )
    print("\nIn the hour before the end of jobs (rates per 100 attempts)")
    show.table(
        ("SIGN", "FAILED", "ATTEMPTS", "RATE", "BASE RATE", "RATIO"),
        [_sign(each, 100) for each in report["before_failed_jobs"][:SIGNS_SHOWN]],
        "no warnings or unusual readings",
    )
    if any(each["beyond_chance"] for each in report["before_faults"] + report["before_failed_jobs"]):
        print("\n* more than chance would give; the base rate is that of nodes without the sign")
    return 0


def _hours(seconds: float) -> str:
    return format_figure(seconds / 3600)


def _share(row: dict[str, Any]) -> list[object]:
    hours = (_hours(row[key]) for key in ("held", "cpu_seconds", "lost"))
    return [row["name"], row["attempts"], row["failed_attempts"], *hours]


def _fault(row: dict[str, Any]) -> list[object]:
    times = ("-" if row[key] is None else format_duration(row[key]) for key in ("median", "p90"))
    return [row["fault"], row["count"], row["open"], row["by_playbook"], *times]


def _sign(row: dict[str, Any], per: int) -> list[object]:
    base = "-" if row["base_rate"] is None else format_figure(row["base_rate"] * per)
    ratio = "-" if row["ratio"] is None else f"{format_figure(row['ratio'])}x"
    rate = format_figure(row["rate"] * per)
    return [row["sign"], row["cases"], format_figure(row["exposure"]), rate, base, ratio + " *" * row["beyond_chance"]]
