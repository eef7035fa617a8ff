"""File names with Slurm's patterns, such as `%x-%j.out`."""

from __future__ import annotations

import re
from typing import NamedTuple

NO_INDEX = 4294967294


class Names(NamedTuple):
    """What the patterns stand for. A job's script has no `step`."""

    job: int
    name: str
    user: str
    node: str
    array: int | None = None
    array_index: int | None = None
    step: int | None = None
    node_id: int = 0
    task: int = 0


def fill(pattern: str, names: Names) -> str:
    """The file's name. `%4a` pads with zeros, and a pattern with a backslash is taken as it stands, less that."""
    index = NO_INDEX if names.array_index is None else names.array_index
    numbers = {"j": names.job, "J": names.job, "A": names.array or names.job, "a": index, "b": index % 10}
    numbers.update(n=names.node_id, t=names.task, **({} if names.step is None else {"s": names.step}))
    words = {"x": names.name, "u": names.user, "N": names.node, "s": "batch", "%": "%"}

    def replace(match: re.Match[str]) -> str:
        if match[2] not in numbers:
            return words.get(match[2], match[0])
        step = f".{names.step}" if match[2] == "J" and names.step is not None else ""
        return str(numbers[match[2]]).zfill(min(int(match[1] or 0), 10)) + step

    return re.sub(r"\\(.?)", r"\1", pattern) if "\\" in pattern else re.sub(r"%(\d{0,4})(.)", replace, pattern)


def literal(path: str) -> str:
    """The pattern that stands for this very name."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")


def is_per_task(pattern: str) -> bool:
    """Whether tasks or nodes get files of their own, which their nodes then open."""
    return "\\" not in pattern and any(letter in "tnN" for letter in re.findall(r"%\d{0,4}(.)", pattern))
