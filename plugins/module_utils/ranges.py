"""Node names in the bracket notation of HPC tools: `n[01-04],login`."""

from __future__ import annotations

from collections.abc import Iterable

from .errors import NodemendError

MAX_NODES = 100_000


def expand(pattern: str) -> list[str]:
    """The names in a pattern."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    if _upper_bound(pattern) > MAX_NODES:
        raise NodemendError(f"{pattern[:80]!r} names more than {MAX_NODES} nodes")
    try:
        return list(NodeSet(",".join(pattern.replace(",", " ").split()), resolver=RESOLVER_NOGROUP))
    except (NodeSetException, ValueError, IndexError):
        raise NodemendError(f"{pattern[:80]!r} is not a list of nodes; write it like n1,n[03-10]") from None


def fold(names: Iterable[str]) -> str:
    """The shortest pattern for the names."""
    listed = list(names)
    if len(listed) < 3:
        return ",".join(listed)
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet

    return str(NodeSet.fromlist(listed, resolver=RESOLVER_NOGROUP))


def _upper_bound(pattern: str) -> int:
    """NodeSet holds every index in memory, so a range must be measured before it is parsed."""
    import math
    import re

    def width(bracket: str) -> int:
        spans = re.findall(r"(\d{1,30})(?:-(\d{1,30}))?", bracket)
        return sum(abs(int(last or first) - int(first)) + 1 for first, last in spans)

    names = re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", pattern)
    return sum(math.prod(map(width, re.findall(r"\[([^\[\]]*)\]", name))) for name in names)
