"""Patterns for host names and text: a glob, a `/regex/` or a `{n[01-10],login}` range, negated by a leading `!`."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from ..errors import NodemendError
from ..ranges import expand

MAX_GLOB = 4096
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


def compile_regex(value: object) -> re.Pattern[str]:
    """Python's syntax, plus POSIX classes such as `[[:space:]]` and GNU's word edges."""
    if not isinstance(value, str):
        raise NodemendError(f"expected a regular expression, got {value!r}")
    try:
        text = re.sub(r"\\(.)", lambda match: r"\b" if match[1] in "<>" else match[0], value)
        return re.compile(re.sub(r"\[:([a-z]+):\]", lambda match: _POSIX_CLASSES[match[1]], text))
    except (re.error, KeyError, OverflowError, RecursionError) as error:
        raise NodemendError(f"{value!r} is not a regular expression: {error}") from None


def _compile_glob(text: str) -> re.Pattern[str]:
    if len(text) > MAX_GLOB:
        raise NodemendError(f"{text[:40]!r}... is longer than {MAX_GLOB} characters, the limit for a glob")
    try:
        return re.compile(fnmatch.translate(text.replace("[^", "[!")))
    except re.error as error:  # Python 3.9, for a range such as [z-a]
        raise NodemendError(f"{text!r} is not a glob: {error}") from None


class Matcher:
    """One pattern. A glob must match the whole text, a regex any part."""

    def __init__(self, value: object) -> None:
        if not isinstance(value, str) and type(value) is not int:
            raise NodemendError(f"expected a glob, a /regex/ or a {{range}} as text, got {value!r}")
        self.text = str(value)
        self.negated = self.text.startswith("!")
        body = self.text[self.negated :]
        self.finds: Callable[[str], object]
        """Whether the text fits the pattern, leaving its negation aside."""
        if len(body) > 1 and body[0] == body[-1] == "/":
            self.finds = compile_regex(body[1:-1]).search
        elif body.startswith("{") and body.endswith("}"):
            self.finds = frozenset(expand(body[1:-1])).__contains__
        else:
            self.finds = _compile_glob(body).match

    def __call__(self, text: str) -> bool:
        return bool(self.finds(text)) != self.negated

    def __str__(self) -> str:
        return self.text


def parse_patterns(value: object) -> tuple[Matcher, ...]:
    """One pattern or a list of them."""
    return tuple(map(Matcher, value if isinstance(value, list) else [value]))


def unmet(patterns: Iterable[Matcher], lines: Sequence[str]) -> str | None:
    """What is wrong with these lines, if a pattern fits none of them or a negated pattern fits one."""
    for pattern in patterns:
        found = next(filter(pattern.finds, lines), None)
        if pattern.negated and found is not None:
            return f"has the line {found.strip()!r}, which {pattern} forbids"
        if not pattern.negated and found is None:
            return f"has no line that matches {pattern}"
    return None


Pattern = Annotated[Matcher, Matcher]
Patterns = Annotated[tuple[Matcher, ...], parse_patterns]
Regex = Annotated[re.Pattern[str], compile_regex]
