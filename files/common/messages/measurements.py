"""What the checks measured, summed up on the node so that the server's load does not grow with their pace."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....plugins.module_utils.messages import Message

MAX_SERIES = 2000
MAX_WINDOWS = 24


@dataclass
class Series(Message):
    """One measurement of one check, such as `free_bytes` of `disk:/tmp`, over a window."""

    check: str = field(metadata={"max_length": 256})
    name: str = field(metadata={"max_length": 256})
    min: float
    mean: float
    max: float


@dataclass
class Window(Message):
    """A stretch of time that ended `age` seconds ago, by any clock. The server keeps each `key` once."""

    key: str = field(metadata={"max_length": 64})
    age: float = field(metadata={"ge": 0, "le": 1e9})
    seconds: float = field(metadata={"ge": 0, "le": 1e9})
    series: list[Series] = field(metadata={"max_length": MAX_SERIES})


@dataclass
class Upload(Message):
    """The windows that the server has not acknowledged, oldest first."""

    windows: list[Window] = field(metadata={"max_length": MAX_WINDOWS})
