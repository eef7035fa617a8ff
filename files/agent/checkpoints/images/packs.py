"""The packs of an image that is being stored: those that it takes over, and those that it writes."""

from __future__ import annotations

import contextlib
import os
import time
import zlib
from collections.abc import Iterable, Mapping
from operator import attrgetter

from .....plugins.module_utils import durable
from .....plugins.module_utils.errors import NodemendError
from .....plugins.module_utils.messages.checkpoints import Image
from . import index, reading
from .batches import BATCH, Crew, batches, write
from .index import Index, Pack, Piece

MOST_SHARED = 32
READ_BACK = 8
"""Each image reads back one in so many of the batches that it takes over, in turn."""
_FIRST_SYNC, _SYNC_EVERY = 8 << 20, 256 << 20
_SAMPLE = 4 << 10


def compression_pays(sample_seconds: float, sample_saved: int, write_speed: float) -> bool:
    """Whether compressing a sample took less time than writing the bytes that it saved would have."""
    return sample_seconds * write_speed < sample_saved


def worth_sharing(used: Mapping[int, int], sizes: Mapping[int, int], total: int) -> set[int]:
    """The earlier packs to keep, of which an image of `total` stored bytes uses so much. Pure.

    What a kept pack holds besides stays on the storage, so all that is held to half of the image's own bytes.
    """
    useful = sorted((pack for pack in used if 32 * used[pack] >= sizes[pack]), key=used.__getitem__)[-MOST_SHARED:]
    useful.sort(key=lambda pack: used[pack] / sizes[pack], reverse=True)
    while 2 * sum(sizes[pack] - used[pack] for pack in useful) > total:
        useful.pop()
    return set(useful)


class Packs:
    """They are known by their places in `all`, where the earlier image's come first."""

    def __init__(self, directory: str, prefix: str, limit: int) -> None:
        """A new pack is full at `limit` bytes."""
        self._directory, self._prefix, self._limit = directory, prefix, limit
        self.all: list[Pack] = []
        self.shared: set[int] = set()
        self.generation = self.written = 0
        self._descriptor: int | None = None
        self._size = self._synced = 0
        self._seconds, self._speed = 0.0, 1e9

    def take_over(self, root: str, base: Image) -> dict[bytes, Piece]:
        """Link to the packs of an earlier image, and return their pieces. Whatever is amiss there is left out."""
        try:
            earlier = index.load(root, base) if base.indexed else Index([], {})
        except (NodemendError, OSError):
            return {}
        self.all, self.generation = earlier.packs, earlier.generation + 1
        for number, pack in enumerate(self.all):
            with contextlib.suppress(OSError):
                status = os.stat(source := os.path.join(index.packs_of(root, base.path), pack.name))
                if (status.st_size, status.st_mtime_ns) == (pack.size, pack.modified):
                    os.link(source, self._path(number))
                    self.shared.add(number)
        return {each.digest: each for pieces in earlier.files.values() for each in pieces if each.pack in self.shared}

    def give_up_poor_ones(self, pieces: Iterable[Piece], crew: Crew) -> set[int]:
        """Of those taken over, unlink and return the ones that are damaged, or that these pieces use too little of."""
        distinct = set(pieces) if self.shared else set()
        taken: dict[int, list[Piece]] = {number: [] for number in self.shared}
        for piece in distinct:
            if piece.pack in taken:
                taken[piece.pack].append(piece)
        used = {number: sum(piece.stored for piece in each) for number, each in taken.items()}
        sizes, total = {number: self.all[number].size for number in taken}, sum(each.stored for each in distinct)
        kept = {number for number in worth_sharing(used, sizes, total) if self._is_sound(number, taken[number], crew)}
        poor, self.shared = self.shared - kept, kept
        for number in poor:
            os.unlink(self._path(number))
        return poor

    def should_deflate(self, data: memoryview) -> bool:
        """Judged by a sample. Any thread may ask."""
        sample = data[len(data) // 2 :][:_SAMPLE] if len(data) > 2 * _SAMPLE else data
        began = time.thread_time()
        saved = len(sample) - len(zlib.compress(sample, 1))
        # Pages that are nearly empty are worth the space that they save, however fast the storage is.
        return saved > 0.95 * len(sample) or compression_pays(time.thread_time() - began, saved, self._speed)

    def append(self, data: memoryview) -> tuple[int, int]:
        """Returns the pack and the offset."""
        if self._size >= self._limit:
            self.finish()
        if self._descriptor is None:
            self.all.append(Pack(f"{self._prefix}-{os.urandom(8).hex()}.pack", 0, 0))
            self._descriptor = os.open(self._path(-1), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        began, offset = time.monotonic(), self._size
        write(self._descriptor, data, offset)
        self._size, self.written = offset + len(data), self.written + len(data)
        if offset // BATCH != self._size // BATCH:
            durable.begin(self._descriptor, offset - offset % BATCH, BATCH)
        self._seconds += time.monotonic() - began
        if self.written - self._synced >= min(max(self._synced, _FIRST_SYNC), _SYNC_EVERY):
            self._sync(self._descriptor)
        return len(self.all) - 1, offset

    def finish(self) -> None:
        """Put the pack that is being written on the disk."""
        if self._descriptor is not None:
            self._sync(self._descriptor)
            self.close()
            self.all[-1] = Pack(self.all[-1].name, self._size, os.stat(self._path(-1)).st_mtime_ns)
            self._size = 0

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _sync(self, descriptor: int) -> None:
        """It shows how fast the storage really is, and keeps our pages from crowding the job."""
        began = time.monotonic()
        os.fsync(descriptor)
        self._seconds += time.monotonic() - began
        self._synced, self._speed = self.written, self.written / self._seconds
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)

    def _is_sound(self, number: int, pieces: list[Piece], crew: Crew) -> bool:
        """Damage that no write has caused would else be handed down the chain for ever."""
        due = [each for each in pieces if (each.offset // BATCH + self.generation) % READ_BACK == 0]
        due.sort(key=attrgetter("offset"))

        def check(batch: tuple[int, list[Piece]], buffer: memoryview) -> bool:
            with contextlib.suppress(OSError), open(self._path(number), "rb", 0) as file:
                return bool(reading.read(batch[1], {number: file.fileno()}, buffer))
            return False

        return False not in set(crew.each(check, batches(due, attrgetter("size"))))

    def _path(self, number: int) -> str:
        return os.path.join(self._directory, self.all[number].name)
