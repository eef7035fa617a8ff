"""Spreads the work on an image's pieces over a few threads."""

from __future__ import annotations

import collections
import itertools
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
BATCH = 2 << 20
"""The most bytes that a thread takes at a time. No piece is larger."""
_THREADS = 8


def batches(pieces: Iterable[T], size_of: Callable[[T], int]) -> Iterator[tuple[int, list[T]]]:
    """Consecutive pieces that fit in a batch, with the offset of the first."""
    start, size = 0, 0
    batch: list[T] = []
    for piece in pieces:
        if size + size_of(piece) > BATCH:
            yield start, batch
            start, size, batch = start + size, 0, []
        batch.append(piece)
        size += size_of(piece)
    if batch:
        yield start, batch


class Crew(ThreadPoolExecutor):
    """Threads, and the buffers that they fill."""

    def __init__(self) -> None:
        threads = min(len(os.sched_getaffinity(0)), _THREADS)
        super().__init__(threads)
        self._buffers = [memoryview(mmap.mmap(-1, BATCH, mmap.MAP_PRIVATE)) for _ in range(2 * threads + 1)]

    def each(self, work: Callable[[T, memoryview], R], tasks: Iterable[T]) -> Iterator[R]:
        """The results in order. A task's buffer stays as it left it until the next result is asked for."""
        pending: collections.deque[Future[R]] = collections.deque()
        for task, buffer in zip(tasks, itertools.cycle(self._buffers)):
            pending.append(self.submit(work, task, buffer))
            if len(pending) == len(self._buffers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def fill(buffer: memoryview, descriptor: int, offset: int) -> bool:
    """Read until the buffer is full. False if the file ends first."""
    while buffer and (count := os.preadv(descriptor, [buffer], offset)):
        buffer, offset = buffer[count:], offset + count
    return not buffer


def write(descriptor: int, data: memoryview, offset: int) -> None:
    while data:
        count = os.pwrite(descriptor, data, offset)
        data, offset = data[count:], offset + count
