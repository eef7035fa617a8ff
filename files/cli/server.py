"""The command's way to the server."""

from __future__ import annotations

import argparse
import re
from typing import Any

from ...plugins.module_utils.client import Client, user_client
from ...plugins.module_utils.client_config import read_client_config

PAGE = 2000
WHILE_WAITING = 3600
"""How long a command that waits for a job puts up with an absent server."""


def connect(patience: float = 3) -> Client:
    """A client that signs in as the calling user, and tries an absent server for so many seconds."""
    return user_client(read_client_config(), patience=patience)


def job_id(text: str) -> str:
    """An argparse type: `17`, or `17_3` for a task of an array."""
    if not re.fullmatch(r"\d{1,15}(_\d{1,15})?", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a job id; it looks like 17, or 17_3 for a task of an array")
    return text


def newest(client: Client, path: str, limit: int | None, **query: Any) -> list[dict[str, Any]]:
    """The latest rows of a paged listing, oldest first. With no limit, all of them."""
    rows: list[dict[str, Any]] = []
    while limit is None or len(rows) < limit:
        size = PAGE if limit is None else min(PAGE, limit - len(rows))
        page = client.get(path, limit=size, before=rows[-1]["id"] if rows else None, **query)
        rows += page
        if len(page) < size:
            break
    return rows[::-1]
