"""Lists as Slurm writes them. Unlike `ranges`, these keep their order and their repeats: `n[3-4],n1,n1`."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable

from ....plugins.module_utils.errors import NodemendError

MAX_NAMES = 100_000
_MAX_NAME, _MAX_PIECES = 253, 13
_TERM = re.compile(r"(?:\[[^\[\]]*\]|[^\[\],\s])+")
_SPAN = re.compile(r"(\d{1,18})(?:-(\d{1,18}))?", re.ASCII)


def expand(text: str) -> list[str]:
    """The names in `n[01-03,07],login`."""
    if _TERM.sub("", text).replace(",", "").strip():
        raise NodemendError(f"{text[:80]!r} is not a list of nodes; write it like n1,n[03-10]")
    names: list[str] = []
    for term in _TERM.findall(text):
        pieces = re.split(r"[\[\]]", term)
        if len(pieces) > _MAX_PIECES or len("".join(pieces[::2])) > _MAX_NAME:
            raise NodemendError(f"{term[:80]!r} is too long for a node's name")
        parts = [_numbers(piece) if place % 2 else [piece] for place, piece in enumerate(pieces)]
        if len(names) + math.prod(map(len, parts)) > MAX_NAMES:
            raise NodemendError(f"{text[:80]!r} names more than {MAX_NAMES} nodes")
        names += map("".join, itertools.product(*parts))
    return names


def read(text: str) -> list[str]:
    """The same, or the names in a file if the text holds a slash."""
    if "/" not in text:
        return expand(text)
    try:
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            return expand(re.sub("#.*", "", file.read(16 << 20)))
    except OSError as error:
        raise NodemendError(f"cannot read {text}: {error.strerror}") from None


def fold(names: Iterable[str]) -> str:
    """The names, with neighbours that differ only in the number at their end in one pair of brackets."""
    terms = []
    split = ((head := name.rstrip("0123456789"), name[len(head) :]) for name in names)
    for (stem, numbered), group in itertools.groupby(split, lambda pair: (pair[0], bool(pair[1]))):
        numbers = [number for _, number in group]
        if not numbered or len(numbers) == 1:
            terms += [stem + number for number in numbers]
            continue
        spans: list[list[str]] = []
        for number in numbers:
            if spans and number == str(int(spans[-1][-1]) + 1).zfill(len(spans[-1][0])):
                spans[-1][1:] = [number]
            else:
                spans.append([number])
        terms.append(f"{stem}[{','.join(map('-'.join, spans))}]")
    return ",".join(terms)


def fold_counts(counts: Iterable[int]) -> str:
    """`2(x3),1` for 2, 2, 2 and 1."""
    runs = ((count, len(list(same))) for count, same in itertools.groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def expand_counts(text: str) -> list[int]:
    """The counts in `2(x3),1`."""
    runs = re.findall(r"(\d{1,9})(?:\(x(\d{1,6})\))?", text, re.ASCII)
    return [int(count) for count, times in runs for _ in range(int(times or 1))]


def _numbers(spans: str) -> list[str]:
    numbers: list[str] = []
    for span in spans.split(","):
        match = _SPAN.fullmatch(span.strip())
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < MAX_NAMES - len(numbers):
            raise NodemendError(f"[{spans[:80]}] is not a range of up to {MAX_NAMES} nodes; write it like [1,3-10]")
        numbers += (str(number).zfill(len(match[1])) for number in range(int(match[1]), int(match[2] or match[1]) + 1))
    return numbers
