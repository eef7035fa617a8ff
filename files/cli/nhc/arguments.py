"""The options and values of NHC's checks, and what a converter makes of them."""

from __future__ import annotations

import getopt
import re
from typing import Any

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import parse_size

Settings = dict[str, Any]


class Arguments:
    """One check's words. A converter adds to `notes` what it had to leave out."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.notes: list[str] = []
        self._options: list[tuple[str, str]] = []

    def options(self, known: str, actions: str = "") -> None:
        """Take the options off the front, as getopts does. `actions` are those that make NHC change the node."""
        try:
            self._options, self.words = getopt.getopt(self.words, known)
        except getopt.GetoptError as error:
            missing = "requires" in error.msg
            raise NodemendError(f"-{error.opt} {'needs a value' if missing else 'has no counterpart'}") from None
        if dropped := [f"-{letter}" for letter in actions if self.has(letter)]:
            self.notes.append(f"the action of {' and '.join(dropped)} is left out; a check only looks, and repairs act")

    def has(self, letters: str) -> bool:
        """Whether any of these options is given."""
        return bool(self.all(letters))

    def all(self, letters: str) -> list[str]:
        """The values of these options."""
        return [value for option, value in self._options if option[1] in letters]

    def last(self, letters: str) -> str | None:
        """The value that counts."""
        return next(reversed(self.all(letters)), None)

    def exactly(self, least: int, most: int) -> list[str]:
        """The remaining words, padded with empty ones."""
        if not least <= len(self.words) <= most or not all(self.words[:least]):
            wanted = least if least == most else f"{least} to {most}"
            raise NodemendError(f"it takes {wanted} arguments, and has {sum(map(bool, self.words))}")
        return self.words + [""] * (most - len(self.words))

    def some(self) -> list[str]:
        """The remaining words, of which there must be one."""
        if not self.words:
            raise NodemendError("it needs an argument")
        return self.words

    def gate(self) -> bool | None:
        """The setting for `-0`, which makes a check non-fatal."""
        return False if self.has("0") else None


def size(text: str) -> str | None:
    """A bare size is in kB."""
    return f"{text}K" if re.fullmatch(r"[\d.]+", text) else text or None


def kibibytes(text: str) -> float:
    """For arithmetic on a size."""
    return parse_size(size(text)) / 1024


def count(text: str) -> int | str | None:
    """Unlike a size, it goes by thousands. A percentage stays as it is."""
    if match := re.fullmatch(r"(\d{1,15})([kmgt])", text.lower(), re.ASCII):
        return int(int(match[1]) * 1000 ** " kmgt".index(match[2]))
    return text if text.endswith("%") else number(text)


def number(text: str | None) -> int | None:
    """A whole number, if there is any text."""
    if text and not re.fullmatch(r"\d{1,18}", text, re.ASCII):
        raise NodemendError(f"{text!r} is not a whole number")
    return int(text) if text else None


def pattern(text: str | None) -> str | None:
    """Globs, regular expressions and ranges mean the same here."""
    body = (text or "").removeprefix("!")
    if not re.fullmatch(r"/.*/", body) and re.search(r"[@+!?*]\(|^([@%]).*\1$", body):
        raise NodemendError(f"{text!r} is an extended glob or an external match; write it as a /regex/")
    return text or None


def patterns(texts: list[str]) -> list[str]:
    """Those that are not empty."""
    return list(filter(None, map(pattern, texts)))
