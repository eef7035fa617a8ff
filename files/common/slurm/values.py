"""The values of the options that sbatch and srun share."""

from __future__ import annotations

import math
import re
import resource
from collections.abc import Mapping
from typing import NamedTuple

from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.units import parse_duration

LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK")


class Binding(NamedTuple):
    """Which of a node's GPUs its tasks see. `numbers` is a count, or for `mask_gpu` one mask for each task."""

    kind: str
    numbers: list[int]


def count(text: str) -> int:
    """A whole number above zero."""
    if not re.fullmatch(r"0*[1-9]\d{0,8}", text, re.ASCII):
        raise NodemendError(f"{text!r} is not a whole number above 0")
    return int(text)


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


def gpus(text: str) -> tuple[str | None, int]:
    """The type, if one is named, and the number in `2` or `a100:2`."""
    kind, _, number = text.rpartition(":")
    if "," in text:
        raise NodemendError(f"{text!r} is not supported; a job's GPUs are of one type")
    if not kind and not number[:1].isdigit():
        return number, 1
    return kind or None, 0 if number == "0" else count(number)


def gres(text: str) -> tuple[str | None, int]:
    """`gpu`, `gpu:2` or `gpu:a100:2`."""
    name, _, rest = text.removeprefix("gres/").partition(":")
    if text.lower() == "none":
        return None, 0
    if name != "gpu" or "," in rest:
        raise NodemendError(f"{text!r} is not supported; the one generic resource is gpu[:TYPE][:COUNT]")
    return gpus(rest or "1")


def node_range(text: str) -> tuple[int, int]:
    """The least and the most of `4` or `2-4`."""
    least, dash, most = text.partition("-")
    if count(least) > count(most if dash else least):
        raise NodemendError(f"{text!r} is not a range of nodes; write it like 2-4")
    return count(least), count(most if dash else least)


def whole_minutes(text: str) -> float:
    """A time limit as Slurm keeps it: rounded up to a minute. One in our own spelling, like `90s`, stays."""
    seconds = time_limit(text)
    return seconds if re.search("[a-zA-Z]", text) else -(-seconds // 60) * 60


def per_task(text: str) -> dict[str, str]:
    """The options that `cpu=2,gres/gpu:a100=1` stands for."""
    meant = {}
    for item in text.split(","):
        if not (match := re.fullmatch(r"(cpu|gres[/:]gpu)(?::([a-zA-Z][\w.-]*))?[:=](\d+)", item, re.ASCII)):
            raise NodemendError(f"{item[:80]!r} is not supported; a task can ask for cpu=N and gres/gpu[:TYPE]=N")
        meant["cpus-per-task" if match[1] == "cpu" else "gpus-per-task"] = ":".join(filter(None, match.groups()[1:]))
    return meant


def implied_tasks(given: Mapping[str, str]) -> int:
    """The tasks on each node that Slurm takes options such as `--cores-per-socket` to mean, or 0."""
    factors = [given.get(name, "*") for name in ("sockets-per-node", "cores-per-socket", "threads-per-core")]
    factors += given.get("extra-node-info", "*").split(":")
    factors.append("1" if re.search("nomultithread|_bound", given.get("hint", "")) else "*")
    numbers = [node_range(factor)[0] for factor in factors if factor != "*"]
    return math.prod(numbers) if numbers else 0


def distribution(text: str) -> int:
    """How many tasks in a row go to one node, or 0 for all that it has. What concerns sockets and cores is left."""
    first = re.split("[:,]", text.lower())[0]
    if first.startswith("plane="):
        return count(first.removeprefix("plane="))
    if first not in ("*", "block", "cyclic", "pack", "nopack"):
        raise NodemendError(f"{text!r} is not supported; tasks are distributed by block, cyclic or plane=N")
    return int(first == "cyclic")


def binding(text: str) -> Binding:
    """`single:2`, `per_task:1`, `map_gpu:0*2,1` or `mask_gpu:0x3,0xc`, with or without `gres/gpu:` before it."""
    kind, _, rest = text.lower().removeprefix("gres/gpu:").removeprefix("verbose").lstrip(",").partition(":")
    if kind in ("", "none", "closest") and not rest:
        return Binding("none", [])
    if kind in ("single", "per_task"):
        return Binding(kind, [count(rest)])
    masks = []
    for item in rest.split(","):
        digits = r"(?:0x)?[\da-f]{1,256}" if kind == "mask_gpu" else r"0x[\da-f]{1,2}|\d{1,3}"
        match = re.fullmatch(rf"({digits})(?:\*([1-9]\d{{0,3}}))?", item, re.ASCII)
        if kind not in ("map_gpu", "mask_gpu") or not match:
            raise NodemendError(f"{text[:80]!r} is not supported; bind GPUs like single:1, per_task:2 or map_gpu:0,1")
        number = int(match[1], 16 if kind == "mask_gpu" or "x" in match[1] else 10)
        masks += [number if kind == "mask_gpu" else 1 << number] * int(match[2] or 1)
    return Binding("mask_gpu", masks)


def limits(text: str) -> dict[str, int]:
    """This process's soft limits, of those in `ALL`, `NONE` or `STACK,CORE`."""
    names = {"ALL": LIMITS, "NONE": ()}.get(text.upper(), text.upper().split(","))
    if unknown := [name for name in names if name not in LIMITS]:
        raise NodemendError(f"{unknown[0][:80]!r} is not a limit; choose from ALL, NONE, {', '.join(LIMITS)}")
    return {name: resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))[0] for name in names}


def exports(text: str) -> list[str]:
    """The items of `ALL,A,B='x,y'`. Quotes keep a comma in a value, and stay in it."""
    return re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", text)
