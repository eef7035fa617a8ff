"""An image's index: a line of JSON, then a record for each piece."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import itertools
import json
import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from .....plugins.module_utils.messages.checkpoints import PACKS, Image
from ..task import Setback

_PIECE = struct.Struct("!32sHQII")


class Pack(NamedTuple):
    name: str
    size: int
    modified: int


class Piece(NamedTuple):
    digest: bytes
    """BLAKE3, of the bytes as the file has them."""
    pack: int
    offset: int
    stored: int
    """It is deflated if this is less than `size`."""
    size: int


@dataclass
class Index:
    packs: list[Pack]
    files: dict[str, list[Piece]]
    generation: int = 0
    """How many images came before it in its chain."""

    def encoded(self) -> bytes:
        counts = {name: len(pieces) for name, pieces in self.files.items()}
        head = json.dumps({"packs": self.packs, "files": counts, "generation": self.generation}).encode()
        return b"".join([head, b"\n", *itertools.starmap(_PIECE.pack, itertools.chain(*self.files.values()))])


def load(root: str, image: Image) -> Index:
    """Nothing of it is parsed until its checksum has matched."""
    with opened(os.path.join(root, image.path), image) as file, bad_blocks(image):
        content = file.read(min(os.fstat(file.fileno()).st_size, image.stored + 1))
    if hashlib.sha256(content).hexdigest() != image.sha256:
        raise damaged(image)
    line, _, records = content.partition(b"\n")
    head, pieces = json.loads(line), map(Piece._make, _PIECE.iter_unpack(records))
    files = {name: list(itertools.islice(pieces, count)) for name, count in head["files"].items()}
    packs = list(map(Pack._make, head["packs"]))
    if not all(map(is_plain_name, [*files, *(each.name for each in packs)])):
        raise damaged(image)
    return Index(packs, files, head["generation"])


def packs_of(root: str, path: str) -> str:
    """The directory that holds the packs of the image with this path."""
    return os.path.join(root, os.path.dirname(path), PACKS)


def opened(path: str, image: Image) -> IO[bytes]:
    """One of the image's files, to read."""
    try:
        return open(path, "rb")
    except FileNotFoundError:
        # A file server that is not mounted must not cost the job its checkpoints.
        if not os.path.isdir(os.path.dirname(path)):
            raise
        raise Setback("damaged", f"{os.path.basename(path)} of the image {image.path} is missing") from None


@contextlib.contextmanager
def bad_blocks(image: Image) -> Iterator[None]:
    """Around a read. An I/O error is how BTRFS tells of a block that has gone bad, but it may also pass."""
    try:
        yield
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        raise Setback("unrestorable", f"cannot read the image {image.path}: {error.strerror}") from None


def damaged(image: Image, packs: str = "") -> Setback:
    """`packs` is their directory, if the fault lies in one of them."""
    where = f", in a pack under {os.path.realpath(packs)}" if packs else ""
    return Setback("damaged", f"the image {image.path} does not match its checksum{where}")


def is_plain_name(name: str) -> bool:
    return "/" not in name and name not in ("", ".", "..") and len(os.fsencode(name)) < 256
