"""Say what the kernel messages on standard input would mean for a node.

examples:
  dmesg | nodemend classify-log | grep -v ^ok
  journalctl -k | nodemend classify-log --json

verdicts:
  gate   the node stops taking jobs
  rate   it does if the message keeps coming
  probe  the live checks run at once, and decide
  job    a job's own fault
  ok     ignored
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator

from ....plugins.module_utils.text import printable
from .. import show

MAX_LINE = 8192


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="add the rules of this file's kernel_log check")
    show.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from ....plugins.module_utils.checks.log_rules import KERNEL, Classifier, strip_prefix
    from ..check_config import read_checks

    checks, _ = read_checks(args.config)
    classify = Classifier(KERNEL, getattr(checks.get("kernel_log"), "rules", ()))
    write, before = sys.stdout.write, "["
    for line in _lines():
        verdict, rule = classify(strip_prefix(line))
        if args.json:
            write(f'{before}{{"verdict": "{verdict}", "rule": {json.dumps(rule)}, "message": {json.dumps(line)}}}')
            before = ",\n "
        else:
            write(f"{verdict:<5} {printable(rule):<18} {printable(line)}\n")
    if args.json:
        print("[]" if before == "[" else "]")
    return 0


def _lines() -> Iterator[str]:
    """Each cut to a length that the kernel never reaches."""
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False) as file:
        while line := file.readline(MAX_LINE):
            yield line.rstrip("\n")
            while line and not line.endswith("\n"):
                line = file.readline(MAX_LINE)
