"""Brings an image's files back, checking each piece before it is written."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from blake3 import blake3

from .....plugins.module_utils.messages.checkpoints import Image
from . import index, stream
from .batches import Crew, batches, fill, write
from .index import Piece


def unpack(root: str, image: Image, directory: str) -> None:
    """Fill the empty directory, or raise a setback. Other errors say nothing about the image."""
    if not image.indexed:
        stream.unpack(root, image, directory)
        return
    contents, place = index.load(root, image), index.packs_of(root, image.path)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(index.opened(os.path.join(place, each.name), image)) for each in contents.packs]
        packs = {number: file.fileno() for number, file in enumerate(files)}

        def copy(task: tuple[str, int, list[Piece]], buffer: memoryview) -> None:
            name, offset, pieces = task
            with index.bad_blocks(image):
                if not (data := read(pieces, packs, buffer)):
                    raise index.damaged(image, place)
            with open(os.path.join(directory, name), "r+b", buffering=0) as target:
                write(target.fileno(), data, offset)

        def tasks() -> Iterator[tuple[str, int, list[Piece]]]:
            for name, pieces in contents.files.items():
                open(os.path.join(directory, name), "xb").close()
                yield from ((name, *batch) for batch in batches(pieces, attrgetter("size")))

        with Crew() as crew:
            for _ in crew.each(copy, tasks()):
                pass


def read(pieces: Sequence[Piece], packs: Mapping[int, int], buffer: memoryview) -> memoryview | None:
    """The bytes of a batch, in the buffer. None if a piece is damaged. `packs` holds their descriptors."""
    at = 0
    for first, stored, size in _stretches(pieces):
        if not fill(buffer[at : at + stored], packs[first.pack], first.offset):
            return None
        if stored < size:
            try:
                buffer[at : at + size] = zlib.decompressobj().decompress(buffer[at : at + stored], size)
            except (zlib.error, ValueError):
                return None
        at += size
    at = 0
    for piece in pieces:
        if blake3(buffer[at : at + piece.size]).digest() != piece.digest:
            return None
        at += piece.size
    return buffer[:at]


def _stretches(pieces: Sequence[Piece]) -> Iterator[tuple[Piece, int, int]]:
    """What one read brings: a deflated piece, or plain ones that lie together. Each has its stored and its own size."""
    first, stored, size = pieces[0], pieces[0].stored, pieces[0].size
    for piece in pieces[1:]:
        adjoins = piece.pack == first.pack and piece.offset == first.offset + stored
        if not (adjoins and stored == size and piece.stored == piece.size):
            yield first, stored, size
            first, stored, size = piece, 0, 0
        stored, size = stored + piece.stored, size + piece.size
    yield first, stored, size
