"""Packs the directory that an engine dumped into one file with a checksum, and unpacks it again."""

from __future__ import annotations

import hashlib
import os
import struct
import time
import zlib
from collections.abc import Callable
from typing import IO

from ....plugins.module_utils import durable
from ....plugins.module_utils.messages.checkpoints import Image
from .task import Setback

CHUNK = 4 << 20
_SAMPLE = 16 << 10
_SYNC_EVERY = 32 << 20
_NAME, _PLAIN, _DEFLATED = range(3)
_HEADER = struct.Struct("!BI")


def compression_pays(sample_seconds: float, sample_saved: int, write_speed: float) -> bool:
    """Whether compressing a sample took less time than writing the bytes that it saved would have."""
    return sample_seconds * write_speed < sample_saved


class _Writer:
    """Syncs as it goes, which shows how fast the storage really is and keeps dirty pages from crowding the job."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.digest = hashlib.sha256()
        self.written = self._synced = 0
        self._seconds = 0.0
        self._speed = 1e9

    def add_data(self, chunk: bytes) -> None:
        middle = len(chunk) // 2
        sample = chunk[:_SAMPLE] + chunk[middle : middle + _SAMPLE]
        began = time.process_time()
        saved = len(sample) - len(zlib.compress(sample, 1))
        # Pages of zeros are worth the space that they save, however fast the storage is.
        if saved > 0.95 * len(sample) or compression_pays(time.process_time() - began, saved, self._speed):
            packed = zlib.compress(chunk, 1)
            if len(packed) < len(chunk):
                self.add(_DEFLATED, packed)
                return
        self.add(_PLAIN, chunk)

    def add(self, kind: int, data: bytes) -> None:
        for piece in (_HEADER.pack(kind, len(data)), data):
            self.digest.update(piece)
            began = time.monotonic()
            self.written += self._file.write(piece)
            self._seconds += time.monotonic() - began
        if self.written - self._synced >= _SYNC_EVERY:
            self.sync()

    def sync(self) -> None:
        began = time.monotonic()
        self._file.flush()
        os.fsync(self._file.fileno())
        self._seconds += time.monotonic() - began
        self._synced, self._speed = self.written, self.written / self._seconds


def size_of(directory: str) -> int:
    return sum(os.lstat(os.path.join(directory, name)).st_size for name in os.listdir(directory))


def pack(directory: str, root: str, path: str, on_progress: Callable[[int], object] = lambda _: None) -> Image:
    """Write `path` under `root`. It is on disk when this returns."""
    size = 0
    target = os.path.join(root, path)
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        writer = _Writer(file)
        for name in sorted(os.listdir(directory)):
            writer.add(_NAME, os.fsencode(name))
            with open(os.open(os.path.join(directory, name), os.O_RDONLY | os.O_NOFOLLOW), "rb") as source:
                while chunk := source.read(CHUNK):
                    writer.add_data(chunk)
                    size += len(chunk)
                    on_progress(size)
        writer.sync()
    durable.sync(os.path.dirname(target))
    return Image(path, writer.digest.hexdigest(), size, writer.written)


def unpack(root: str, image: Image, directory: str) -> None:
    """Fill the empty directory, or raise the setback `damaged`. Other errors say nothing about the image."""
    damaged = Setback("damaged", f"the image {image.path} does not match its checksum")
    digest, target = hashlib.sha256(), None
    try:
        with open(os.path.join(root, image.path), "rb") as file:
            while header := file.read(_HEADER.size):
                kind, length = _HEADER.unpack(header)
                data = file.read(min(length, CHUNK))
                digest.update(header)
                digest.update(data)
                if kind == _NAME and os.path.basename(data) == data and data.strip(b".") and len(data) < 256:
                    if target:
                        target.close()
                    target = open(os.path.join(directory, os.fsdecode(data)), "xb")  # noqa: SIM115
                elif target and kind in (_PLAIN, _DEFLATED):
                    target.write(data if kind == _PLAIN else zlib.decompressobj().decompress(data, CHUNK))
                else:
                    raise damaged
    except FileNotFoundError:
        # A file server that is not mounted must not cost the job its checkpoints.
        if not os.path.isdir(os.path.dirname(os.path.join(root, image.path))):
            raise
        raise Setback("damaged", f"the image {image.path} is missing") from None
    except (struct.error, zlib.error, ValueError, FileExistsError):
        raise damaged from None
    finally:
        if target:
            target.close()
    if digest.hexdigest() != image.sha256:
        raise damaged
