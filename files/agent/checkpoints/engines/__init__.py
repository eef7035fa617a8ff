"""One file per engine, named as the engine is. Each has a subclass of `Engine` called `ENGINE`."""

from __future__ import annotations

import importlib

from .base import Engine


def engine_named(name: str) -> type[Engine]:
    engine: type[Engine] = importlib.import_module(f"{__name__}.{name}").ENGINE
    return engine
