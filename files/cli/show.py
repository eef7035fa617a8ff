"""Prints tables, records and JSON. Other people's text never acts on the terminal."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...plugins.module_utils.text import printable

UNHEARD = "not heard from since the server started"
_COLOURS = {
    word: code
    for code, words in (
        ("32", "ready completed pass repaired"),
        ("33", "gated drained suspended warn unknown cancelled"),
        ("31", "down failed timeout fail"),
        ("36", "running"),
    )
    for word in words.split()
}


def add_json(parser: argparse.ArgumentParser) -> None:
    """Give a query its `--json`."""
    parser.add_argument("--json", action="store_true", help="print JSON")


def as_json(data: object) -> int:
    """Print the data, and return the exit status."""
    print(json.dumps(data, default=vars, indent=2 if sys.stdout.isatty() else None))
    return 0


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "") -> int:
    """Print aligned columns, or `empty` if there are no rows, and return the exit status."""
    lines = [list(headings), *([_text(cell) for cell in row] for row in rows)]
    if len(lines) == 1:
        print(empty, end="\n" if empty else "")
        return 0
    widths = [max(map(len, column)) for column in zip(*lines)]
    paint = _painter()
    print(
        "\n".join(
            "  ".join(paint(cell) + " " * (width - len(cell)) for cell, width in zip(line, widths)).rstrip()
            for line in lines
        )
    )
    return 0


def record(fields: Mapping[str, object]) -> None:
    """Print a name and a value on each line, leaving out what is empty."""
    width, paint = max(map(len, fields)) + 1, _painter()
    for name, value in fields.items():
        if value not in (None, "", []):
            print(f"{name + ':':<{width}} {paint(_text(value))}")


def note(message: str) -> None:
    """Tell the user something that is not part of the result."""
    print(f"nodemend: {printable(message)}", file=sys.stderr)


def moment(seconds: float | None) -> str:
    """A time stamp in local time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)) if seconds else ""


def window(window: Mapping[str, Any]) -> str:
    """A maintenance window."""
    return f"from {moment(window['start'])} until {moment(window['end'])}: {window['reason']}"


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return "" if value is None else printable(str(value))


def _painter() -> Callable[[str], str]:
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb":
        return str
    return lambda text: f"\033[{_COLOURS[text]}m{text}\033[0m" if text in _COLOURS else text
