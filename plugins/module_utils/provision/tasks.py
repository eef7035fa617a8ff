"""The frame of the roles' modules."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..module_frame import conclude


def run(module: Any, work: Callable[[Any], dict[str, Any]]) -> None:
    """A hardened root's umask would hide the command from its users."""
    os.umask(0o022)
    conclude(module, work)
