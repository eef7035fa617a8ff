"""Reads and edits CRIU's image files: two magic numbers, then protobuf messages after their lengths."""

from __future__ import annotations

import os
import struct
from collections.abc import Collection, Iterator
from typing import IO

MAGIC, _LENGTH = 8, struct.Struct("=I")
_REGULAR, _NAME, _SIZE = 3, 6, 8
"""Field numbers: of `reg` in `file_entry`, and of two in `reg_file_entry`."""
_DUMP, _FREEZING, _FROZEN = 1, 1, 2
"""Those of `dump` in `stats_entry`, and of two in `dump_stats_entry`."""
_VARINT, _BYTES, _FIXED = 0, 2, {1: 8, 5: 4}


def opened(images: str, name: str) -> IO[bytes]:
    return open(os.open(os.path.join(images, name), os.O_RDWR | os.O_NOFOLLOW), "r+b")


def frozen_time(work: str) -> float:
    """For how many seconds the last dump or pre-dump with this work directory held the processes."""
    with opened(work, "stats-dump") as file:
        file.seek(MAGIC)
        times = next(numbers(value) for number, _, value in _fields(next(messages(file))) if number == _DUMP)
    return (times[_FREEZING] + times[_FROZEN]) / 1e6


def forget_sizes(images: str, paths: Collection[str]) -> None:
    """Let a restore open these files though they have grown.

    CRIU refuses a file whose size has changed, unless it was open for appending alone, and has no option against that.
    """
    names = set(map(os.fsencode, paths))
    with opened(images, "files.img") as file:
        parts = [file.read(MAGIC), *(framed(b"".join(_without_size(message, names))) for message in messages(file))]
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


def messages(file: IO[bytes]) -> Iterator[bytes]:
    while length := file.read(_LENGTH.size):
        yield file.read(*_LENGTH.unpack(length))


def framed(message: bytes) -> bytes:
    return _LENGTH.pack(len(message)) + message


def of_numbers(fields: dict[int, int]) -> bytes:
    return b"".join(_encoded(number << 3 | _VARINT) + _encoded(value) for number, value in fields.items())


def numbers(message: bytes) -> dict[int, int]:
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
