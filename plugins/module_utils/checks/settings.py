"""The values that checks take, in the forms that people type."""

from __future__ import annotations

import os
import re
from typing import Annotated, NamedTuple

from ..errors import NodemendError
from ..units import parse_size


class Amount(NamedTuple):
    """A quantity, or a share of some whole, or the lesser of the two."""

    quantity: float | None = None
    share: float | None = None

    def of(self, whole: float) -> float:
        """The amount, given the whole."""
        if self.share is None:
            return self.quantity or 0
        return self.share * whole if self.quantity is None else min(self.quantity, self.share * whole)


def parse_share(value: object) -> float:
    """The fraction in `5%`."""
    match = re.fullmatch(r"\s*(\d{1,3}(?:\.\d{1,9})?)\s*%\s*", str(value), re.ASCII)
    if not match or float(match[1]) > 100:
        raise NodemendError(f"{value!r} is not a percentage; write it like 5%, from 0% to 100%")
    return float(match[1]) / 100


def parse_space(value: object) -> Amount:
    """`10G` or `5%`."""
    return Amount(share=parse_share(value)) if "%" in str(value) else Amount(parse_size(value))


def parse_count(value: object) -> Amount:
    """`1000` or `5%`."""
    if "%" in str(value):
        return Amount(share=parse_share(value))
    if not re.fullmatch(r"\d{1,18}", str(value), re.ASCII):
        raise NodemendError(f"{value!r} is not a count; write it like 1000 or 5%")
    return Amount(int(str(value)))


def parse_speed(value: object) -> float:
    """Gigabits a second in `100G`, `2.5 Gb/s`, `1000Mbit`, or a bare number of gigabits."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(?:([mg])(?:bps|(?:b|bit)(?:/s|/sec)?)?)?", str(value).lower().strip())
    if not match:
        raise NodemendError(f"{value!r} is not a link speed; write it like 25G or 1000 Mb/s")
    return float(match[1]) / (1000 if match[2] == "m" else 1)


def parse_path(value: object) -> str:
    """An absolute path, as the mount table spells it."""
    if not isinstance(value, str) or not value.startswith("/") or "\0" in value:
        raise NodemendError(f"{value!r} is not an absolute path")
    return os.path.normpath("/" + value.lstrip("/"))


def parse_command(value: object) -> tuple[str, ...]:
    """A list is run as it is; text is the operator's own shell line."""
    if isinstance(value, str) and value.strip():
        return ("/bin/sh", "-c", value)
    if isinstance(value, list) and value and all(type(word) in (int, float) or isinstance(word, str) for word in value):
        return tuple(map(str, value))
    raise NodemendError(f"expected a shell line or a list of words, got {value!r}")


Share = Annotated[float, parse_share]
Space = Annotated[Amount, parse_space]
Count = Annotated[Amount, parse_count]
Speed = Annotated[float, parse_speed]
Path = Annotated[str, parse_path]
Words = Annotated[tuple[str, ...], parse_command]
