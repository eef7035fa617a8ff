"""The bytes of open files: copying them with their holes, and telling what they are."""

from __future__ import annotations

import codecs
import errno
import hashlib
import os
from collections.abc import Iterator

from .versions import Prefix

BLOCK = 1 << 20
_PAGE = 4096
_ZEROS = bytes(BLOCK)
_BINARY = bytes((*range(7), *range(14, 27), *range(28, 32)))
"""The control characters that no terminal's output holds."""


class Digest:
    def __init__(self, data: bytes = b"") -> None:
        self._sum = hashlib.sha256(data)
        self.update = self._sum.update

    def __str__(self) -> str:
        return self._sum.hexdigest()[:32]


def blocks(file: int, start: int, end: int) -> Iterator[bytes]:
    """Fewer bytes, if the file has shrunk."""
    while start < end and (block := os.pread(file, min(BLOCK, end - start), start)):
        start += len(block)
        yield block


def digest(file: int, size: int) -> str:
    """Of the first `size` bytes."""
    found = Digest()
    for block in blocks(file, 0, size):
        found.update(block)
    return str(found)


def starts_with(file: int, prefix: Prefix) -> bool:
    return os.fstat(file).st_size >= prefix.size and digest(file, prefix.size) == prefix.digest


def shared_length(one: int, other: int, most: int, start: int = 0) -> int:
    """Where two files begin to differ, or one ends. They are compared from `start` up to `most`."""
    for block in blocks(one, start, most):
        if (theirs := os.pread(other, len(block), start)) != block:
            return start + next((at for at, pair in enumerate(zip(block, theirs)) if pair[0] != pair[1]), len(theirs))
        start += len(block)
    return start


def is_lines(file: int, after: int = 0) -> bool:
    """Whether all of it is text in UTF-8, and what follows `after` is whole lines."""
    size, decoder = os.fstat(file).st_size, codecs.getincrementaldecoder("utf-8")()
    if size > after and os.pread(file, 1, size - 1) != b"\n":
        return False
    try:
        for block in blocks(file, 0, size):
            if len(block.translate(None, _BINARY)) < len(block):
                return False
            decoder.decode(block)
    except UnicodeDecodeError:
        return False
    return True


def has_holes(file: int, size: int) -> bool:
    return size >= _PAGE and os.lseek(file, 0, os.SEEK_HOLE) < size


def copy(source: int, target: int, size: int, summed: Digest | None = None) -> None:
    """Into an empty file. `summed` is fed the bytes that were copied, whatever happens to the source meanwhile."""
    done = 0
    for start, end in extents(source, size) if has_holes(source, size) else [(0, size)]:
        if start > done:
            os.ftruncate(target, start)
            os.lseek(target, start, os.SEEK_SET)
            for offset in range(done, start, BLOCK) if summed else ():
                assert summed
                summed.update(_ZEROS[: start - offset])
        if summed:
            for block in blocks(source, start, end):
                summed.update(block)
                write(target, block)
        else:
            while start < end and (sent := os.sendfile(target, source, start, end - start)):
                start += sent
        done = end


def write(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def write_sparsely(file: int, data: bytes) -> None:
    """At the end of a file. Pages of zeros become holes."""
    position = os.lseek(file, 0, os.SEEK_END)
    if data != _ZEROS[: len(data)]:
        for start in range(-(position % _PAGE), len(data), _PAGE):
            page = data[max(start, 0) : start + _PAGE]
            if page != _ZEROS[: len(page)]:
                os.lseek(file, position + max(start, 0), os.SEEK_SET)
                write(file, page)
    os.ftruncate(file, position + len(data))


def extents(file: int, size: int) -> Iterator[tuple[int, int]]:
    """The stretches that are no holes, and an empty one at the end."""
    end = 0
    try:
        while end < size and (start := os.lseek(file, end, os.SEEK_DATA)) < size:
            end = min(size, os.lseek(file, start, os.SEEK_HOLE))
            yield start, end
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
    yield size, size
