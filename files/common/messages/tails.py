"""How the server has a host read the end of a job's output file, for its owner's page."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....plugins.module_utils.messages import Message

MOST_BYTES = 512 << 10


@dataclass
class TailRequest:
    """Asks for what the file has after `since`, and of that for the last `size` bytes at most."""

    path: str
    user: str
    uid: int
    since: int
    size: int


@dataclass
class Tail(Message):
    """The piece of the file from `offset` on, or why it cannot be read. A file that has shrunk is read afresh."""

    token: str = field(metadata={"max_length": 64})
    offset: int = field(default=0, metadata={"ge": 0, "lt": 2**63})
    base64: str = field(default="", metadata={"max_length": 2 * MOST_BYTES})
    modified: int = 0
    trouble: str = field(default="", metadata={"max_length": 1000})
