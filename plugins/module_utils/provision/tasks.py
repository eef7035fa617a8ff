"""The frame of the roles' modules."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..errors import NodemendError


def run(module: Any, work: Callable[[Any], dict[str, Any]]) -> None:
    """End the module with what `work` returns, or with one line."""
    os.umask(0o022)  # a hardened root's umask would hide the command from its users
    try:
        result = work(module)
    except NodemendError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    else:
        module.exit_json(**result)
    module.fail_json(msg=problem)
