"""Values of job options, in Slurm's spellings and in plain ones."""

from __future__ import annotations

import datetime
import re
import signal
import time
from typing import Any

from ...plugins.module_utils.errors import NodemendError
from ...plugins.module_utils.limits import MAX_ARRAY
from ...plugins.module_utils.units import parse_duration, parse_size
from ..common.slurm.values import count as count
from ..common.slurm.values import gpus as gpus
from ..common.slurm.values import gres as gres
from ..common.slurm.values import time_limit as time_limit

_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_MAX_CHOICES = 64
_MAIL = {
    "none": ["none"],
    "begin": ["begin"],
    "end": ["end"],
    "fail": ["fail"],
    "requeue": ["recovery"],
    "recovery": ["recovery"],
    "checkpoint_failed": ["checkpoint_failed"],
    "invalid_depend": ["fail"],
    "stage_out": [],
    **{name: [name] for name in ("time_limit", "time_limit_50", "time_limit_80", "time_limit_90", "array_tasks")},
    "all": ["begin", "end", "fail", "recovery", "checkpoint_failed"],
}


def memory(text: str) -> int:
    """Bytes. A bare number counts MiB, as in Slurm."""
    return parse_size(f"{text}M" if re.fullmatch(r"[\d.]+", text) else text)


def constraint(text: str) -> tuple[list[list[str]], bool]:
    """The choices of labels in `big&(ib|opa)`, and whether all nodes must have the same one, as for `[a|b]`.

    As in Slurm, `&` and `|` apply from left to right.
    """
    problem = NodemendError(f"{text[:80]!r} is not supported; write labels like big&ib, a|b or [a|b], with no counts")
    words = re.findall(r"[\w.-]+|\S", text)[::-1]

    def read(closer: str) -> list[list[str]]:
        choices: list[list[str]] = []
        operator = "|"
        while operator in ("|", "&", ","):
            word = words.pop() if words else ""
            if not re.fullmatch(r"[\w.-]+|[(\[]", word):
                raise problem
            more = read(")" if word == "(" else "]") if word in "([" else [[word]]
            choices = choices + more if operator == "|" else [left + right for left in choices for right in more]
            if len(choices) > _MAX_CHOICES:
                raise NodemendError(f"{text[:80]!r} has more than {_MAX_CHOICES} alternatives")
            operator = words.pop() if words else ""
        if operator != closer:
            raise problem
        return choices

    if len(words) > 4 * _MAX_CHOICES:
        raise problem
    return read(""), "[" in text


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


def dependencies(text: str) -> dict[str, Any]:
    """The fields of a job for `afterok:17:18_3,singleton` or `afterok:17?afterany:19`. A bare id means afterany."""
    found: list[dict[str, object]] = []
    items = re.split("[,?]", text) if text else []
    if "?" in text and ("," in text or "singleton" in items):
        raise NodemendError(f"{text[:80]!r} is not supported; alternatives cannot be mixed with commas or singleton")
    for item in filter("singleton".__ne__, items):
        job = r"\d{1,15}(?:_(?:\d{1,9}|\*))?"
        match = re.fullmatch(rf"(?:(after(?:any|ok|notok|corr|burstbuffer)?):)?({job}(?::{job})*)", item, re.ASCII)
        if not match:
            raise NodemendError(
                f"{item[:80]!r} is not supported; write singleton, or one of after, afterany, afterok, afternotok"
                " and aftercorr, then :ID or :ID_TASK"
            )
        condition = (match[1] or "afterany").replace("burstbuffer", "any")
        for number, _, task in (each.partition("_") for each in match[2].split(":")):
            found.append(
                {"condition": condition, "job": int(number), **({"task": int(task)} if task.isdigit() else {})}
            )
    return {"dependencies": found, "any_dependency": "?" in text, "singleton": "singleton" in items}


def warning(text: str) -> dict[str, Any]:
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


def start_time(text: str) -> float:
    """A date as Slurm writes it, such as `now+1hour`, `16:00`, `tomorrow` or `03/05/27-8pm`, or as for `moment`."""
    lower, now = text.strip().lower(), datetime.datetime.fromtimestamp(time.time())
    if match := re.fullmatch(r"now\s*([+-])\s*(\d.*)", lower):
        return time.time() + parse_duration(match[2]) * (1 if match[1] == "+" else -1)
    day = r"today|tomorrow|\d{4}-\d\d-\d\d|\d\d[/.]?\d\d(?:[/.]?\d\d)?"
    clock = rf"{'|'.join(_HOURS)}|(\d\d?)(?::(\d\d)(?::(\d\d))?)?\s*([ap]m)?"
    match = re.fullmatch(rf"({day})?(?:(?:^|[-t ])({clock}))?", lower, re.ASCII)
    try:
        if not match or not lower or (lower.isdigit() and not match[1]):
            return moment(text)
        hour = _HOURS.get(match[2]) or int(match[3] or 0)
        hour = hour % 12 + 12 * (match[6] == "pm") if match[6] and hour <= 12 else hour
        date = now.replace(hour=hour, minute=int(match[4] or 0), second=int(match[5] or 0), microsecond=0)
        if match[1] in (None, "today", "tomorrow"):
            later = match[1] == "tomorrow" or (not match[1] and date < now)
            return (date + datetime.timedelta(later)).timestamp()
        if "-" in match[1]:
            return datetime.datetime.combine(datetime.date.fromisoformat(match[1]), date.time()).timestamp()
        month, number, *year = map(int, re.findall(r"\d\d", match[1]))
        date = date.replace(2000 + year[0] if year else now.year, month, number)
        return (date if year or date >= now else date.replace(now.year + 1)).timestamp()
    except (NodemendError, ValueError):
        raise NodemendError(f"{text!r} is not a time; write it like now+2hours, 16:00 or 2027-03-05T08:00") from None
