"""Which kind of workload an attempt is."""

from __future__ import annotations

from .context import Context
from .workload import Workload


def choose(context: Context) -> Workload:
    """The workload for the context's assignment."""
    return Workload(context)
