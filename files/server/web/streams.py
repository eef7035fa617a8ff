"""A job's output as its page shows it: the end at first, and then with each refresh what has been added. Pure."""

from dataclasses import dataclass

from ...common.messages.tails import MOST_BYTES
from .filters import as_on_a_terminal

FIRST_BYTES = 64 << 10


@dataclass
class Stream:
    """`settled` is the whole lines from the byte `start` up to `next`. `open` is the line after, which may yet change.

    `path` is the file, unless the server has the output. With `trouble` nothing could be read.
    """

    id: str
    path: str | None = None
    start: int = 0
    next: int = 0
    settled: str = ""
    open: str = ""
    trouble: str = ""


def wanted(seen: str, stream: str) -> tuple[int, int]:
    """Where the browser's copy of the stream ends, and how much it may get. `seen` is like `output-1:800,error-1:0`."""
    offset = dict(each.partition(":")[::2] for each in seen.split(",")).get(stream)
    return (int(offset), MOST_BYTES) if offset else (0, FIRST_BYTES)


def stream_of(name: str, path: str | None, since: int, start: int, data: bytes) -> Stream:
    """Of the bytes from `start` on. A piece that does not follow on `since` begins with its first whole line."""
    if start > since and (cut := data.find(b"\n", 0, len(data) // 2) + 1):
        start, data = start + cut, data[cut:]
    whole = data.rfind(b"\n") + 1
    if len(data) - whole > FIRST_BYTES:
        whole = len(data)
    texts = (as_on_a_terminal(piece.decode(errors="replace")) for piece in (data[:whole], data[whole:]))
    return Stream(name, path, start, start + whole, *texts)
