"""State files that are whole or absent, whenever their writer dies."""

from __future__ import annotations

import json
import os
from typing import TypeVar

from .durable import sync
from .records import build, to_json

T = TypeVar("T")


def save(path: str, value: object, *, durable: bool = False) -> None:
    """Replace the file. `durable` makes it survive a power cut too, at the price of two syncs."""
    draft = f"{path}.new"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="ascii") as file:
        file.write(to_json(value))
        if durable:
            file.flush()
            os.fsync(file.fileno())
    os.replace(draft, path)
    if durable:
        sync(os.path.dirname(path))


def load(kind: type[T], path: str) -> T | None:
    """What `save` wrote, or None if there is no file or a power cut left it torn."""
    try:
        with open(path, "rb") as file:
            return build(kind, json.load(file), path, strict=False)
    except (FileNotFoundError, ValueError, OverflowError, RecursionError):
        return None
