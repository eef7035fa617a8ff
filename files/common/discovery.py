"""Finds the files that plug into a daemon, and gives each its section of the config."""

from __future__ import annotations

import dataclasses
import importlib
import os
from types import ModuleType
from typing import Any, TypeVar

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.records import build, check_limits, suggest
from ...plugins.module_utils.yaml_file import read_yaml

T = TypeVar("T")


def import_all(package: ModuleType) -> list[ModuleType]:
    """Every module of the package, in the order of their names."""
    names = sorted(name[:-3] for name in os.listdir(package.__path__[0]) if name.endswith(".py") and name[0] != "_")
    return [importlib.import_module(f"{package.__name__}.{name}") for name in names]


def read_sectioned(kind: type[T], path: str, modules: list[ModuleType]) -> tuple[T, dict[str, Any]]:
    """A config file as `kind`, and apart from it the sections that modules declare as `SECTIONS = {key: type}`."""
    data = read_yaml(path)
    declared = {key: section for module in modules for key, section in getattr(module, "SECTIONS", {}).items()}
    try:
        data = build(dict[str, Any], data)
        known = [*(field.name for field in dataclasses.fields(kind) if field.init), *declared]  # type: ignore[arg-type]
        for key in data.keys() - known:
            raise NodemendError(f"unknown key {key!r}; {suggest(key, known)}")
        sections = {key: build(section, data.pop(key, None) or {}, key) for key, section in declared.items()}
        check_limits(config := build(kind, data))
        for key, section in sections.items():
            check_limits(section, key)
        return config, sections
    except NodemendError as error:
        raise NodemendError(f"{path}: {error}") from None
