"""Values of job options, in Slurm's spellings and in plain ones."""

from __future__ import annotations

import re
import signal

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.limits import MAX_ARRAY
from ...plugins.module_utils.units import parse_duration, parse_size

_MAIL = {
    "none": [],
    "begin": ["begin"],
    "end": ["end"],
    "fail": ["fail"],
    "requeue": ["recovery"],
    "recovery": ["recovery"],
    "checkpoint_failed": ["checkpoint_failed"],
    "time_limit": ["fail"],
    "all": ["begin", "end", "fail", "recovery", "checkpoint_failed"],
}


def count(text: str) -> int:
    """A whole number above zero."""
    if not re.fullmatch(r"0*[1-9]\d{0,8}", text, re.ASCII):
        raise NodemendError(f"{text!r} is not a whole number above 0")
    return int(text)


def node_count(text: str) -> int:
    """`4`, or the least of `2-4`."""
    return count(re.sub(r"-\d+$", "", text))


def time_limit(text: str) -> float:
    """Seconds, or 0 for none. Slurm's forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return 0
    match = re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}(?::\d{1,9}){0,2})", text, re.ASCII)
    if not match:
        try:
            return parse_duration(text if re.search("[a-zA-Z]", text) else "")
        except NodemendError:
            raise NodemendError(f"{text!r} is not a time; write it like 90s, 2h, 01:30:00 or 2-12:00:00") from None
    parts = list(map(int, match[2].split(":")))
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * unit for part, unit in zip(parts, units))


def memory(text: str) -> int:
    """Bytes. A bare number counts MiB, as in Slurm."""
    return parse_size(f"{text}M" if re.fullmatch(r"[\d.]+", text) else text)


def gpus(text: str) -> tuple[str | None, int]:
    """The type, if one is named, and the number in `2` or `a100:2`."""
    kind, _, number = text.rpartition(":")
    if not kind and not number[:1].isdigit():
        return number, 1
    return kind or None, 0 if number == "0" else count(number)


def gres(text: str) -> tuple[str | None, int]:
    """`gpu`, `gpu:2` or `gpu:a100:2`."""
    name, _, rest = text.partition(":")
    if name != "gpu" or "," in rest:
        raise NodemendError(f"{text!r} is not supported; the one generic resource is gpu[:TYPE][:COUNT]")
    return gpus(rest or "1")


def labels(text: str) -> list[str]:
    """`big&ib` or `big,ib`: all of them."""
    if not re.fullmatch(r"[\w.-]+([&,][\w.-]+)*", text):
        raise NodemendError(f"{text!r} is not supported; name labels that must all be there, like big&ib")
    return re.split("[&,]", text)


def array(text: str) -> tuple[list[int], int | None]:
    """The indexes, and how many may run at once, in `0-99`, `1,3,10-20:2` or `1-100%8`."""
    ranges, percent, limit = text.partition("%")
    spans = []
    for item in ranges.strip("[]").split(","):
        match = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", item.strip(), re.ASCII)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise NodemendError(f"{text[:80]!r} is not an array; write it like 1-100, 0,5,10-20:2 or 1-100%8")
        spans.append(range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1)))
    if (size := sum(map(len, spans))) > MAX_ARRAY:
        raise NodemendError(f"an array has at most {MAX_ARRAY} tasks, not {size}")
    return sorted({index for span in spans for index in span}), count(limit) if percent else None


def dependencies(text: str) -> list[dict[str, object]]:
    """`afterok:17:18,afterany:19`. A bare id means afterany."""
    found: list[dict[str, object]] = []
    for item in text.split(","):
        match = re.fullmatch(r"(?:(after|afterany|afterok|afternotok):)?(\d{1,15}(?::\d{1,15})*)", item, re.ASCII)
        if not match:
            raise NodemendError(
                f"{item[:80]!r} is not supported; write after, afterany, afterok or afternotok, then :ID"
            )
        found += [{"condition": match[1] or "afterany", "job": int(job)} for job in match[2].split(":")]
    return found


def warning(text: str) -> dict[str, object]:
    """`USR1@120`: the signal, and how many seconds before the limit. `B:` in front sends it to the script alone."""
    match = re.fullmatch(r"(?:R?(B)?R?:)?(?:SIG)?(\w{1,12})(?:@(\w{1,12}))?", text.upper(), re.ASCII)
    number = match and (int(match[2]) if match[2].isdigit() else signal.Signals.__members__.get(f"SIG{match[2]}"))
    if not match or not number:
        raise NodemendError(f"{text!r} is not a warning signal; write it like USR1@120 or B:TERM@60")
    return {
        "warning_signal": int(number),
        "warning_time": parse_duration(match[3] or 60),
        "warn_script_only": bool(match[1]),
    }


def mail(text: str) -> list[str]:
    """`END,FAIL`, in either case."""
    words = text.lower().replace("-", "_").split(",")
    if unknown := [word for word in words if word not in _MAIL]:
        raise NodemendError(f"{unknown[0]!r} is not supported; choose from {', '.join(_MAIL)}")
    return sorted({event for word in words for event in _MAIL[word]})


def moment(text: str) -> float:
    """The date that `2027-03-05T08:00`, `2027-03-05 07:00Z`, `now` or `+2h` stands for."""
    import datetime
    import time

    text = text.strip()
    if text == "now" or (text.startswith("+") and text[-1].isalpha()):
        return time.time() + (0 if text == "now" else parse_duration(text[1:]))
    # Python 3.9 reads only the form that it writes.
    tidy = re.sub(r"^(\d{4})(\d\d)(\d\d)(?=T|$)", r"\1-\2-\3", text)
    tidy = re.sub(r"T(\d\d)(\d\d)(\d\d)?", lambda found: "T" + ":".join(filter(None, found.groups())), tidy)
    tidy = re.sub(r"(?<=:\d\d:\d\d)[.,]\d+", "", tidy)
    tidy = re.sub(
        r"(?<=:\d\d) ?(?:[Zz]|([+-]\d\d):?(\d\d)?)$", lambda zone: f"{zone[1] or '+00'}:{zone[2] or '00'}", tidy
    )
    try:
        return datetime.datetime.fromisoformat(tidy).timestamp()
    except (ValueError, OverflowError, OSError):
        raise NodemendError(f"{text!r} is not a time; write it like 2027-03-05T08:00 or +2h") from None
