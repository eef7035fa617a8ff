"""Print an nhc.conf as a file of checks. Nothing in it is run.

examples:
  nodemend import-nhc /etc/nhc/nhc.conf > checks.yml
  nodemend check --config checks.yml --host n042

Each line that cannot be converted is named on standard error and kept as a comment,
and the exit status is then 1.
"""

from __future__ import annotations

import argparse

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.text import printable
from .. import show

MAX_CHARACTERS = 1 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")


def run(args: argparse.Namespace) -> int:
    import yaml

    from ..nhc.conversion import convert

    lines = convert(_read(args.file))
    print("# From NHC. The built-in checks run as well. For Ansible, rename the key to nodemend_checks.")
    print("checks:" if any(line.checks for line in lines) else "checks: {}")
    for line in lines:
        print(f"  # {line.number}: {printable(line.text)}")
        for remark in [f"not converted: {line.problem}"] if line.problem else line.notes:
            print(f"  #   {printable(remark)}")
            show.note(f"{args.file}, line {line.number}: {remark}" + (f": {line.text[:200]}" if line.problem else ""))
        for name, settings in line.checks.items():
            print(
                f"  {name}: {yaml.safe_dump(settings, default_flow_style=True, sort_keys=False, width=MAX_CHARACTERS)}",
                end="",
            )
    if not any(line.checks or line.problem for line in lines):
        show.note(f"{args.file} has no checks to convert" + ("" if lines else ": it is empty, or all comments"))
    return int(not lines or any(line.problem for line in lines))


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise NodemendError(f"cannot read {path}: {error.strerror}") from None
    if len(text) > MAX_CHARACTERS:
        raise NodemendError(f"{path} is larger than 1 MiB, the limit for an nhc.conf")
    if "\0" in text:
        raise NodemendError(f"{path} is not text in UTF-8")
    return text
