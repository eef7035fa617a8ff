"""Reads and edits CRIU's image files: two magic numbers, then protobuf messages after their lengths."""

from __future__ import annotations

import mmap
import os
import struct
from collections.abc import Collection, Iterator
from typing import IO

_MAGIC, _LENGTH = 8, struct.Struct("=I")
_REGULAR, _NAME, _SIZE = 3, 6, 8
"""Field numbers: of `reg` in `file_entry`, and of two in `reg_file_entry`."""
_PAGES_ID, _ADDRESS, _OLD_COUNT, _FLAGS, _COUNT = 1, 1, 2, 4, 5
"""Those of `pagemap_head` and `pagemap_entry`. The count of pages moved in CRIU 4.2."""
_PRESENT = 4
_VARINT, _BYTES, _FIXED = 0, 2, {1: 8, 5: 4}


def page_runs(images: str) -> dict[str, list[tuple[int, int]]]:
    """For each file of pages, the address and the length of each stretch of memory in it."""
    runs = {}
    for name in os.listdir(images):
        if name.startswith("pagemap-"):
            with open(os.open(os.path.join(images, name), os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                file.seek(_MAGIC)
                entries = map(_numbers, _messages(file))
                pages = f"pages-{next(entries)[_PAGES_ID]}.img"
                runs[pages] = [
                    (each[_ADDRESS], each.get(_COUNT, each.get(_OLD_COUNT, 0)) * mmap.PAGESIZE)
                    for each in entries
                    if each.get(_FLAGS, _PRESENT) & _PRESENT
                ]
    return runs


def forget_sizes(images: str, paths: Collection[str]) -> None:
    """Let a restore open these files though they have grown.

    CRIU refuses a file whose size has changed, unless it was open for appending alone, and has no option against that.
    """
    names = set(map(os.fsencode, paths))
    with open(os.open(os.path.join(images, "files.img"), os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
        parts = [file.read(_MAGIC)]
        for message in _messages(file):
            entry = b"".join(_without_size(message, names))
            parts += _LENGTH.pack(len(entry)), entry
        file.seek(0)
        file.writelines(parts)
        file.truncate()


def _without_size(entry: bytes, names: set[bytes]) -> Iterator[bytes]:
    for number, whole, value in _fields(entry):
        inner = list(_fields(value)) if number == _REGULAR else []
        if any(field == _NAME and name in names for field, _, name in inner):
            value = b"".join(part for field, part, _ in inner if field != _SIZE)
            whole = _encoded(_REGULAR << 3 | _BYTES) + _encoded(len(value)) + value
        yield whole


def _messages(file: IO[bytes]) -> Iterator[bytes]:
    while length := file.read(_LENGTH.size):
        yield file.read(*_LENGTH.unpack(length))


def _numbers(message: bytes) -> dict[int, int]:
    """Those of its fields that are varints."""
    return {number: _decoded(value, 0)[0] for number, whole, value in _fields(message) if whole[0] & 7 == _VARINT}


def _fields(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, all its bytes, and those of its value."""
    end = 0
    while (start := end) < len(message):
        key, value = _decoded(message, start)
        if key & 7 == _VARINT:
            end = _decoded(message, value)[1]
        elif key & 7 == _BYTES:
            length, value = _decoded(message, value)
            end = value + length
        else:
            end = value + _FIXED[key & 7]
        yield key >> 3, message[start:end], message[value:end]


def _decoded(data: bytes, start: int) -> tuple[int, int]:
    """A varint, and where it ends."""
    end = next(at for at in range(start, len(data)) if data[at] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data[start:end])), end


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _encoded(number >> 7)
