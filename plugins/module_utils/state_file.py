"""State files that are whole or absent, whenever their writer dies."""

from __future__ import annotations

import functools
import json
import os
from typing import TypeVar

from .durable import sync
from .errors import NodemendError
from .records import build, check_limits, to_json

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
    """What `save` wrote, or None if the file is missing or holds anything else. Damage is logged once."""
    try:
        with open(path, "rb") as file:
            check_limits(value := build(kind, json.load(file), strict=False))
        return value
    except (OSError, NodemendError, ValueError, OverflowError, RecursionError) as error:
        if not isinstance(error, (FileNotFoundError, PermissionError)):
            _warn_once(path, str(error))
        return None


@functools.lru_cache
def _warn_once(path: str, problem: str) -> None:
    import logging

    logging.getLogger(__name__).warning("ignoring the damaged file %s: %.200s", path, problem)
