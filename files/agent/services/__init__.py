"""One file per service of the agent. Each has `start(agent)`, and may declare `SECTIONS` of the config."""

import importlib
import pkgutil
from types import ModuleType


def import_all() -> list[ModuleType]:
    """Every service, in the order of their names."""
    return [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
