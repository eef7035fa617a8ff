"""How every module ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import NodemendError, explain


def conclude(module: Any, work: Callable[[Any], dict[str, Any]]) -> None:
    """Exit with what `work(module)` returns, or fail with one line."""
    try:
        result = work(module)
    except (NodemendError, OSError) as error:
        module.fail_json(msg=explain(error))
    else:
        module.exit_json(**result)
