"""Stores the directory that an engine dumped, and brings it back.

CHECKPOINT/RANK.image     the index: each file's pieces, with their checksums and places; the server has its checksum
CHECKPOINT/packs/*.pack   the pieces, in a few large files that never change

A piece that an earlier image has is not stored again: that image's pack gets a hard link here. So a checkpoint
needs no other to be there, and the file system frees a pack with the last checkpoint that has it.
"""

from .reading import unpack
from .writing import Runs, pack, size_of

__all__ = ["Runs", "pack", "size_of", "unpack"]
