"""Node names in the bracket notation of HPC tools: `n[01-04],login`.

NodeSet holds every index in memory, and takes minutes to merge a few thousand names that have several numbers each. So
a pattern is measured before NodeSet sees it, and NodeSet gets one term at a time.
"""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterable

from .errors import NodemendError

MAX_NODES = 100_000
_MAX_NAME = 253
_MAX_MERGED = 200
_TERM = r"([,!&^])((?:\[[^\[\]]*\]|[^\[\],!&^])+)"
_OPERATIONS = {
    ",": set.update,
    "!": set.difference_update,
    "&": set.intersection_update,
    "^": set.symmetric_difference_update,
}


def expand(pattern: str) -> list[str]:
    """The names in a pattern, in the order of their numbers."""
    tidy = "".join(f",{word}" for word in pattern.replace(",", " ").split())
    terms = re.findall(_TERM, tidy)
    with contextlib.suppress(ValueError):
        if "".join(map("".join, terms)) == tidy:
            if sum(_size(term) for _, term in terms) > MAX_NODES:
                raise NodemendError(f"{pattern[:80]!r} names more than {MAX_NODES} nodes")
            if len(terms) == 1:
                return _names(terms[0][1])
            names: set[str] = set()
            for operator, term in terms:
                _OPERATIONS[operator](names, _names(term))
            return sorted(names, key=_by_number)
    raise NodemendError(f"{pattern[:80]!r} is not a list of nodes; write it like n1,n[03-10]")


def fold(names: Iterable[str]) -> str:
    """A short pattern for the names. In a long list, only the last number of each is folded."""
    listed = list(names)
    if len(listed) < 3:
        return ",".join(listed)
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException
    from ClusterShell.RangeSet import RangeSet

    if len(listed) <= _MAX_MERGED:
        with contextlib.suppress(NodeSetException):
            return str(NodeSet.fromlist(listed, resolver=RESOLVER_NOGROUP))
    plain, numbers = [], dict[tuple[str, str], list[str]]()
    for name in set(listed):
        if match := re.fullmatch(r"(.*\D)?(\d{1,30})(\D*)", name, re.ASCII):
            numbers.setdefault((match[1] or "", match[3]), []).append(match[2])
        else:
            plain.append(name)
    folded = (
        f"{head}[{RangeSet.fromlist(each)}]{tail}" if len(each) > 1 else f"{head}{each[0]}{tail}"
        for (head, tail), each in numbers.items()
    )
    return ",".join(sorted([*plain, *folded], key=_by_number))


def _by_number(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name), name


def _names(term: str) -> list[str]:
    if "[" not in term:
        return [term]
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException

    try:
        return list(NodeSet(term, resolver=RESOLVER_NOGROUP))
    except (NodeSetException, IndexError, AssertionError):
        raise ValueError(term) from None


def _size(term: str) -> int:
    """The most names that a term stands for."""
    parts = re.split(r"[\[\]]", term)
    texts, brackets = parts[::2], parts[1::2]
    if len("0".join(texts)) > _MAX_NAME:
        raise ValueError(term)
    return math.prod(
        sum(_width(text[len(text.rstrip("0123456789")) :], span) for span in bracket.split(","))
        for text, bracket in zip(texts, brackets)
    )


def _width(leading: str, span: str) -> int:
    """NodeSet puts the digits before a bracket in front of both ends of a span: `n1[8-12]` is `n[18-112]`."""
    match = re.fullmatch(r"(\d{1,30})(?:-(\d{1,30})(?:/\d{1,9})?)?", span, re.ASCII)
    if not match:
        raise ValueError(span)
    return abs(int(leading + (match[2] or match[1])) - int(leading + match[1])) + 1
