"""A job's memory in CRIU's images: a map of stretches for each process, and a file with their pages.

After a pre-dump, a dump holds only the pages that have changed, and its maps point to the pre-dump for the others.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from .....plugins.module_utils.errors import NodemendError
from ... import kernel
from . import criu_images

EARLY = "early"
"""The pre-dump's directory, inside that of the dump."""
_PAGES_ID, _ADDRESS, _OLD_COUNT, _FLAGS, _COUNT = 1, 1, 2, 4, 5
"""Field numbers of `pagemap_head` and `pagemap_entry`. The count of pages moved in CRIU 4.2, which reads both."""
_IN_PARENT, _PRESENT = 1, 4
_FREED_AT_ONCE = 32 << 20


class _Stretch(NamedTuple):
    address: int
    length: int
    flags: int


def runs(images: str) -> dict[str, list[tuple[int, int]]]:
    """For each file of pages, the address and the length of each stretch of memory in it."""
    found = {}
    for name in _maps(images):
        with _mapped(images, name) as (pages, stretches):
            found[pages] = [(each.address, each.length) for each in stretches if each.flags & _PRESENT]
    return found


def size(images: str) -> int:
    """How many bytes of memory this directory holds itself."""
    return sum(os.lstat(os.path.join(images, name)).st_size for name in os.listdir(images) if name.startswith("pages-"))


def make_whole(images: str, on_progress: Callable[[int], object]) -> None:
    """Turn a dump and its pre-dump into the one dump that would have been taken without. It needs little more room."""
    early, done = os.path.join(images, EARLY), 0
    for name in set(_maps(images)) & set(_maps(early)):
        for length in _join(images, early, name):
            on_progress(done := done + length)
    os.unlink(os.path.join(images, "parent"))
    shutil.rmtree(early)


def _join(images: str, early: str, name: str) -> Iterator[int]:
    """Replace one map and its pages. Yields the length of each stretch that it has copied."""
    with contextlib.ExitStack() as stack:
        pages, stretches = stack.enter_context(_mapped(images, name))
        late = _Pages(stack.enter_context(criu_images.opened(images, pages)))
        early_pages, early_stretches = stack.enter_context(_mapped(early, name))
        earlier = _Memory(_Pages(stack.enter_context(criu_images.opened(early, early_pages))), early_stretches)
        with criu_images.opened(images, name) as old:
            head = old.read(criu_images.MAGIC) + criu_images.framed(next(criu_images.messages(old)))
        new_map, new_pages = (stack.enter_context(_made_afresh(images, each)) for each in (name, pages))
        new_map.write(head)
        for stretch in stretches:
            own = [(stretch.address, stretch.length, late)]
            for address, length, source in earlier.parts(stretch) if stretch.flags & _IN_PARENT else own:
                source.copy(length, new_pages.fileno())
                entry = {_ADDRESS: address, _OLD_COUNT: length // mmap.PAGESIZE, _FLAGS: _PRESENT}
                new_map.write(criu_images.framed(criu_images.of_numbers(entry)))
                yield length


class _Pages:
    """A file of pages that is read once, from its start, and gives back its room meanwhile."""

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor, self.offset, self._freed = file.fileno(), 0, 0

    def copy(self, length: int, target: int) -> None:
        end = self.offset + length
        while self.offset < end:
            if not (copied := os.copy_file_range(self._descriptor, target, end - self.offset, self.offset)):
                raise NodemendError("CRIU saved fewer pages than its map lists")
            self.offset += copied
        if end > self._freed + _FREED_AT_ONCE:
            with contextlib.suppress(OSError):
                kernel.punch_hole(self._descriptor, end)
            self._freed = end


class _Memory:
    """The pre-dump of one process. It is asked for rising addresses."""

    def __init__(self, pages: _Pages, stretches: Iterator[_Stretch]) -> None:
        self._pages, self._stretches = pages, stretches
        self._current, self._offset = _Stretch(0, 0, 0), 0

    def parts(self, wanted: _Stretch) -> Iterator[tuple[int, int, _Pages]]:
        """The address and the length of each part, and the file, which then stands at that part."""
        address, end = wanted.address, wanted.address + wanted.length
        while address < end:
            while self._current.address + self._current.length <= address:
                self._offset += self._current.length
                self._current = next(self._stretches, _Stretch(end, 0, 0))
            if self._current.address > address:
                raise NodemendError(f"CRIU's pre-dump lacks the page at {address:#x}")
            length = min(end, self._current.address + self._current.length) - address
            self._pages.offset = self._offset + address - self._current.address
            yield address, length, self._pages
            address += length


def _maps(images: str) -> list[str]:
    return [name for name in os.listdir(images) if name.startswith("pagemap-")]


@contextlib.contextmanager
def _mapped(images: str, name: str) -> Iterator[tuple[str, Iterator[_Stretch]]]:
    """The name of a map's file of pages, and its stretches."""
    with criu_images.opened(images, name) as file:
        file.seek(criu_images.MAGIC)
        entries = map(criu_images.numbers, criu_images.messages(file))
        yield f"pages-{next(entries)[_PAGES_ID]}.img", map(_stretch, entries)


def _stretch(entry: dict[int, int]) -> _Stretch:
    count = entry.get(_COUNT, entry.get(_OLD_COUNT, 0))
    return _Stretch(entry[_ADDRESS], count * mmap.PAGESIZE, entry.get(_FLAGS, _PRESENT))


def _made_afresh(images: str, name: str) -> IO[bytes]:
    """Whoever has the old file open goes on reading that."""
    os.unlink(path := os.path.join(images, name))
    return open(path, "xb")
