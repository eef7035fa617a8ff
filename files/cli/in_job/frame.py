"""What these commands do alike."""

from __future__ import annotations

import functools
import os
import re
import signal
import sys
from typing import Callable

from ....plugins.module_utils.errors import NodemendError, explain
from ....plugins.module_utils.text import printable


def command(run: Callable[[list[str]], int]) -> Callable[[], None]:
    """Makes the entry point: `run` gets the arguments, and returns the status or raises."""

    @functools.wraps(run)
    def main() -> None:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]
        try:
            sys.exit(run(sys.argv[1:]))
        except (NodemendError, OSError) as error:
            say(f"error: {explain(error)}")
            sys.exit(1)

    return main


def say(message: str) -> None:
    print(f"{os.path.basename(sys.argv[0])}: {printable(message)}", file=sys.stderr)


def job_id(text: str) -> str:
    """`17` or `17_3`."""
    if not re.fullmatch(r"\d{1,15}(_\d{1,15})?", text, re.ASCII):
        raise NodemendError(f"{text[:80]!r} is not supported; name a job like 17, or 17_3 for a task of an array")
    return text
