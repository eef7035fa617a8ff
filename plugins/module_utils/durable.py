"""Puts what was written on the disk."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator


def sync(path: str | os.PathLike[str]) -> None:
    """A file's content, or a directory's names."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


def begin(descriptor: int, offset: int, length: int) -> None:
    """Have the kernel begin to write that part of a file out, so that a later sync has less to wait for."""
    os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)


def sync_file_system(path: str) -> None:
    """All of the file system that holds the path, as far as this host has changed it."""
    import ctypes

    with _opened(path) as descriptor:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
