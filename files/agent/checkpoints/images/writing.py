"""Cuts an engine's files into pieces, and stores those that the storage lacks."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from blake3 import blake3

from .....plugins.module_utils import durable
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import Image
from .batches import BATCH, Crew, batches, fill
from .index import Index, Piece, packs_of
from .packs import Packs

Runs = Mapping[str, Iterable[tuple[int, int]]]
"""For a file that is a row of stretches of memory or of a disk: the address and the length of each."""
PIECE = 64 << 10
"""The size of a piece. It doubles for a large image, so that the index fits in memory."""
_MOST_PIECES = 1 << 19
_PACKS, _LEAST_PACK = 4, 16 << 20


def size_of(directory: str) -> int:
    return sum(os.lstat(os.path.join(top, name)).st_size for top, _, names in os.walk(directory) for name in names)


def pack(
    directory: str,
    root: str,
    path: str,
    on_progress: Callable[[int], object] = lambda _: None,
    base: Image | None = None,
    runs: Runs | None = None,
) -> Image:
    """Write `path` under `root`, sharing what it can with `base`. It is on disk when this returns."""
    size, target, place = size_of(directory), os.path.join(root, path), packs_of(root, path)
    with contextlib.suppress(FileExistsError):
        os.mkdir(place, 0o700)
    step = min(PIECE << (size // (PIECE * _MOST_PIECES)).bit_length(), BATCH)
    packs = Packs(place, os.path.basename(path).partition(".")[0], max(size // _PACKS, _LEAST_PACK))
    with contextlib.closing(packs), Crew() as crew:
        writer = _Writer(directory, packs, packs.take_over(root, base) if base else {}, crew, on_progress)
        writer.store(
            _Batch(name, offset, sizes)
            for name in writer.files
            for offset, sizes in batches(cut(writer.length(name), (runs or {}).get(name, ()), step), int)
        )
        writer.replace_poor_packs()
        packs.finish()
    content = writer.index().encoded()
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    durable.sync(place)
    durable.sync(os.path.dirname(target))
    shared = sum(packs.all[number].size for number in packs.shared)
    digest = hashlib.sha256(content).hexdigest()
    return Image(path, digest, size, packs.written + len(content), indexed=True, shared=shared)


def cut(length: int, runs: Iterable[tuple[int, int]], step: int) -> Iterator[int]:
    """The sizes of a file's pieces. Pure.

    A piece holds the addresses from one multiple of `step` to the next, so it stays the same when pages come or go
    ahead of it in the file. Wrong runs cost only that.
    """
    size, window = 0, -1
    for address, count in itertools.chain(runs, [(0, length)]):
        end = address + min(count, length)
        length -= end - address
        while address < end:
            part = min(end - address, step - address % step)
            if size and (address // step != window or size + part > step):
                yield size
                size = 0
            size, window, address = size + part, address // step, address + part
    if size:
        yield size


class _Batch(NamedTuple):
    name: str
    offset: int
    sizes: list[int]


class _Writer:
    """The crew reads, hashes and deflates. The caller's thread alone writes."""

    def __init__(
        self, directory: str, packs: Packs, known: dict[bytes, Piece], crew: Crew, on_progress: Callable[[int], object]
    ) -> None:
        self._directory, self._packs, self._known, self._crew = directory, packs, known, crew
        self._on_progress, self._read = on_progress, 0
        self.files: dict[str, dict[int, Piece]] = {name: {} for name in sorted(os.listdir(directory))}
        """Each file's pieces, by their offsets in it."""

    def length(self, name: str) -> int:
        return os.lstat(os.path.join(self._directory, name)).st_size

    def store(self, tasks: Iterable[_Batch]) -> None:
        for batch, data, digests, deflated in self._crew.each(self._prepare, tasks):
            starts = [0, *itertools.accumulate(batch.sizes)]
            new = {digest: number for number, digest in enumerate(digests) if digest not in self._known}
            if len(new) == len(digests) and not deflated:
                stored, whole = batch.sizes, data
            else:
                parts = [deflated.get(number) or data[starts[number] : starts[number + 1]] for number in new.values()]
                stored, whole = list(map(len, parts)), memoryview(b"".join(parts))
            pack, at = self._packs.append(whole) if new else (0, 0)
            for (digest, number), length in zip(new.items(), stored):
                self._known[digest] = Piece(digest, pack, at, length, batch.sizes[number])
                at += length
            self.files[batch.name].update(
                (batch.offset + start, self._known[digest]) for start, digest in zip(starts, digests)
            )
            self._read += len(data)
            self._on_progress(self._read)

    def replace_poor_packs(self) -> None:
        """Only now is it known which of the earlier packs are worth keeping."""
        pieces = (piece for each in self.files.values() for piece in each.values())
        if poor := self._packs.give_up_poor_ones(pieces, self._crew):
            self._known = {digest: piece for digest, piece in self._known.items() if piece.pack not in poor}
            self.store(list(self._batches_in(poor)))

    def index(self) -> Index:
        """It lists only the packs that are used."""
        used = sorted({piece.pack for pieces in self.files.values() for piece in pieces.values()})
        place = {number: place for place, number in enumerate(used)}
        files = {
            name: [Piece(each[0], place[each[1]], *each[2:]) for each in pieces.values()]
            for name, pieces in self.files.items()
        }
        return Index([self._packs.all[number] for number in used], files, self._packs.generation)

    def _batches_in(self, packs: set[int]) -> Iterator[_Batch]:
        for name, pieces in self.files.items():
            for inside, group in itertools.groupby(pieces.items(), lambda each: each[1].pack in packs):
                if inside:
                    offsets, row = zip(*group)
                    for offset, sizes in batches((piece.size for piece in row), int):
                        yield _Batch(name, offsets[0] + offset, sizes)

    def _prepare(self, batch: _Batch, buffer: memoryview) -> tuple[_Batch, memoryview, list[bytes], dict[int, bytes]]:
        """Its bytes, each piece's digest, and those of the new pieces that are smaller deflated."""
        data, ends = buffer[: sum(batch.sizes)], itertools.accumulate(batch.sizes)
        with open(os.open(os.path.join(self._directory, batch.name), os.O_RDONLY | os.O_NOFOLLOW), "rb", 0) as file:
            if not fill(data, file.fileno(), batch.offset):
                raise NodemendError(f"{batch.name} changed while it was being stored")
        pieces = [data[end - size : end] for size, end in zip(batch.sizes, ends)]
        digests = [blake3(piece).digest() for piece in pieces]
        new = list({digest: number for number, digest in enumerate(digests) if digest not in self._known}.values())
        deflated = {}
        if new and self._packs.should_deflate(pieces[new[len(new) // 2]]):
            deflated = {number: zlib.compress(pieces[number], 1) for number in new}
        return (
            batch,
            data,
            digests,
            {number: each for number, each in deflated.items() if len(each) < len(pieces[number])},
        )
