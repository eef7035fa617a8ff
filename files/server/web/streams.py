"""A job's output as its page shows it: the end at first, and then with each refresh what has been added. Pure."""

import zlib
from dataclasses import dataclass

from ...common.messages.tails import MOST_BYTES
from .filters import as_on_a_terminal

FIRST_BYTES = 64 << 10
OVERLAP = 256
"""So many bytes that the browser has are read again, to see that the file is still the same."""
_CONTINUATIONS = bytes(range(0x80, 0xC0))


@dataclass
class Stream:
    """`settled` is the whole lines up to the byte `next`. `open` is the line after, which may yet change.

    They follow on what the browser has, after `skipped` bytes, or replace it where that is None. `path` is the file,
    unless the server has the output. With `trouble` nothing could be read.
    """

    id: str
    path: str | None = None
    trouble: str = ""
    skipped: int | None = None
    next: int = 0
    checksum: int = 0
    settled: str = ""
    open: str = ""
    changed_since: bool = False
    """The file was written to after the job had ended."""


@dataclass(frozen=True)
class Seen:
    """Where the browser's copy of a stream ends, and the checksum of its last bytes."""

    next: int | None = None
    checksum: int = 0

    @classmethod
    def parse(cls, seen: str, stream: str) -> "Seen":
        """`seen` is like `output-1:800:77,error-1:0:0`."""
        found = (each.split(":")[1:] for each in seen.split(",") if each.startswith(f"{stream}:"))
        return cls(*map(int, next(found, ())))

    @property
    def wanted(self) -> tuple[int, int]:
        """From where to read, and how many of the last bytes at most."""
        return (0, FIRST_BYTES) if self.next is None else (max(self.next - OVERLAP, 0), MOST_BYTES)

    def fits(self, start: int, data: bytes) -> bool:
        """Whether the bytes from `start` on, as far as they reach back, are those that the browser has."""
        return self.next is None or start > self.wanted[0] or _checksum(data, self.next - start) == self.checksum


def stream_of(name: str, path: str | None, seen: Seen, start: int, data: bytes) -> Stream:
    """Of the bytes from `start` on. A piece that does not follow on the browser's begins with its first whole line."""
    first = (seen.next or 0) - start
    if first < 0:
        first = data.find(b"\n", 0, len(data) // 2) + 1 or len(data[:3]) - len(data[:3].lstrip(_CONTINUATIONS))
    whole = max(data.rfind(b"\n") + 1, first)
    if len(data) - whole > FIRST_BYTES:
        whole = len(data)
    settled, rest = (as_on_a_terminal(piece.decode(errors="replace")) for piece in (data[first:whole], data[whole:]))
    skipped = None if seen.next is None else start + first - seen.next
    return Stream(name, path, "", skipped, start + whole, _checksum(data, whole), settled, rest)


def _checksum(data: bytes, end: int) -> int:
    return zlib.crc32(data[max(end - OVERLAP, 0) : end])
