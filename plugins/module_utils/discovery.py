"""Finds the files that plug into a daemon, and gives each its section of the config."""

from __future__ import annotations

import importlib
import os
from types import ModuleType
from typing import Any

from .errors import NodemendError
from .records import build


def import_all(package: ModuleType) -> list[ModuleType]:
    """Every module of the package, in the order of their names."""
    names = sorted(name[:-3] for name in os.listdir(package.__path__[0]) if name.endswith(".py") and name[0] != "_")
    return [importlib.import_module(f"{package.__name__}.{name}") for name in names]


def take_sections(data: Any, modules: list[ModuleType]) -> dict[str, Any]:
    """Remove from `data` the section that each module declares as `SECTIONS = {key: type}`, and build it."""
    if not isinstance(data, dict):
        raise NodemendError(f"expected keys and values, got {data!r}")
    declared = {key: kind for module in modules for key, kind in getattr(module, "SECTIONS", {}).items()}
    return {key: build(kind, data.pop(key, None) or {}, key) for key, kind in declared.items()}
