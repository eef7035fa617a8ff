"""Keeps the real output file of a checkpointed job like the job's private one, in place, so that `tail -f` works.

A list beside the job's subvolumes says which real files are the job's own. One that anybody else has written to is
left alone from then on, and comes back as any other result does: the job's further lines are added to it.
"""

from __future__ import annotations

import contextlib
import json
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from .delivery import content
from .delivery.changes import tail_of
from .delivery.tree import Descriptor, Tree, unless_absent
from .delivery.versions import Results


class Claim(NamedTuple):
    inode: int
    size: int
    """The most that the job has put there."""
    tail: str = ""
    """A checksum of the end of that. Empty while it is being written."""

    def holds(self, file: int) -> bool:
        """Whether the file is still the job's. A later job with the same output file keeps its inode."""
        status = os.fstat(file)
        same = stat.S_ISREG(status.st_mode) and status.st_ino == self.inode and status.st_size <= self.size
        return same and self.tail in ("", tail_of(file, self.size))


class Claims:
    """By the part of the subvolume that holds the private file, and its name there."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.all: dict[tuple[str, str], Claim] = {}
        with contextlib.suppress(FileNotFoundError, ValueError), open(path, encoding="ascii") as file:
            self.all = {(part, name): Claim(*claim) for part, name, claim in json.load(file)}

    def set(self, key: tuple[str, str], claim: Claim) -> None:
        self.all[key] = claim
        text = json.dumps([(*each, held) for each, held in self.all.items()]).encode()
        with Descriptor(os.open(self._path, os.O_WRONLY)) as file:
            content.write(file, text.ljust(os.fstat(file).st_size))


class Mirror:
    """One real file, open for reading and appending, and the private one that it follows."""

    def __init__(self, source: int, real: int, claims: Claims, key: tuple[str, str]) -> None:
        self.source, self._real, self._claims, self._key = source, real, claims, key
        self._agreed, self._size = 0, os.fstat(real).st_size

    def claim(self) -> None:
        self._claims.set(self._key, Claim(os.fstat(self._real).st_ino, self._size, tail_of(self._real, self._size)))

    def follow(self, size: int, *, exactly: bool = False) -> bool:
        """Bring the first `size` bytes over. False if someone else has written to the real file.

        What a lost attempt wrote past its checkpoint stays for as long as the job writes the same again.
        """
        real, agreed = self._real, self._agreed
        if (status := os.fstat(real)).st_size != self._size:
            if status.st_size < self._size:
                self._claims.set(self._key, Claim(0, 0))
            return False
        exactly = exactly or size < agreed
        agreed = content.shared_length(self.source, real, size, 0 if exactly else agreed)
        if agreed < size or (exactly and size < self._size):
            self._claims.set(self._key, Claim(status.st_ino, max(size, self._size)))
            if agreed < self._size:
                os.ftruncate(real, agreed)
            for block in content.blocks(self.source, agreed, size):
                content.write(real, block)
                agreed += len(block)
            os.fsync(real)
            self._size = agreed
            self.claim()
        self._agreed = agreed
        return True


def complete(claims: Claims, part: str, results: Results, work: Tree, real: Tree, layered: bool) -> None:
    """Finish the real files of this part that are still the job's, and take them out of its results."""
    for name, claim, file in _claimed(claims, part, real):
        ours = results.files.get(name)
        if not claim.holds(file):
            if ours and ours.kind == stat.S_IFREG:
                with work.open(name) as source:
                    if claim.size and content.shared_length(source, file, claim.size) == claim.size:
                        sent = ours._replace(size=claim.size, digest=content.digest(source, claim.size))
                        results.inputs[name] = sent._replace(inode=claim.inode, ctime=0)
        elif ours and ours.kind == stat.S_IFREG:
            with work.open(name) as source:
                if Mirror(source, file, claims, (part, name)).follow(ours.size, exactly=True):
                    with contextlib.suppress(PermissionError):
                        os.fchmod(file, stat.S_IMODE(ours.attributes.mode))
                    del results.files[name]
                    results.origins.pop(name, None)
        elif name in results.gone if layered else not work.status(name):
            real.unlink(name)


def _claimed(claims: Claims, part: str, real: Tree) -> Iterator[tuple[str, Claim, int]]:
    for (its_part, name), claim in list(claims.all.items()):
        with unless_absent():
            if (
                its_part == part
                and stat.S_ISREG((status := real.present(name)).st_mode)
                and status.st_ino == claim.inode
            ):
                with real.open(name, os.O_RDWR | os.O_APPEND) as file:
                    yield name, claim, file
