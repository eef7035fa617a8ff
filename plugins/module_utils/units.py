"""Sizes and durations as people type and read them."""

from __future__ import annotations

import re
from typing import Annotated

from .errors import NodemendError

_NUMBER = r"(\d{1,18}(?:\.\d{1,9})?|\.\d{1,9})"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])(?:i?b?)|b|bytes?)?", re.ASCII)
_SPAN = re.compile(rf"{_NUMBER}\s*([a-z]+)\s*", re.ASCII)
_SECONDS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (604800, "w week weeks"),
    )
    for name in names.split()
}


def _typed(value: object) -> str:
    return " ".join(str(value).lower().split())


def parse_size(value: object) -> int:
    """Bytes in `512`, `10G`, `10 GiB` or `1.5gb`. Every suffix is a power of 1024."""
    match = _SIZE.fullmatch(_typed(value))
    if not match:
        raise NodemendError(f"{value!r} is not a size; write it like 500M or 10 GiB")
    return int(float(match[1]) * 1024 ** " kmgtp".index(match[2] or " "))


def parse_duration(value: object) -> float:
    """Seconds in `90`, `90s`, `5 min` or `1h30m`."""
    text = _typed(value)
    if re.fullmatch(_NUMBER, text, re.ASCII):
        return float(text)
    spans = _SPAN.findall(text)
    if not spans or _SPAN.sub("", text) or any(unit not in _SECONDS for _, unit in spans):
        raise NodemendError(f"{value!r} is not a duration; write it like 90s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in spans)


def format_size(size: float) -> str:
    """`1.2 GiB`."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(size) < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} PiB"


def format_duration(seconds: float) -> str:
    """`0.4s`, `12s`, `5m 3s`, `2d 4h`: the two largest units."""
    if seconds < 10:
        return f"{round(seconds, 2):g}s"
    whole = round(seconds)
    for large, name, small, rest in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if whole >= large:
            remainder = whole % large // small
            return f"{whole // large}{name}" + (f" {remainder}{rest}" if remainder else "")
    return f"{whole}s"


Size = Annotated[int, parse_size]
Duration = Annotated[float, parse_duration]
