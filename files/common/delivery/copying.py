"""Makes one file, link or pipe like another."""

from __future__ import annotations

import os
import stat

from . import attributes, content
from .attributes import Attributes
from .tree import Tree, path_of
from .versions import Version


def copy(source: Tree, name: str, version: Version, tree: Tree, new: str, wanted: Attributes) -> None:
    """Only its owner can read it until it is whole."""
    if version.kind == stat.S_IFREG:
        with source.open(name) as original, tree.create(new) as file:
            content.copy(original, file, version.size)
            furnish(file, wanted, version.mtime)
        return
    target = source.read_link(name) if version.kind == stat.S_IFLNK else None
    directory, last = tree.at(new, writing=True)
    if target is None:
        os.mkfifo(last, 0o600, dir_fd=directory)
    else:
        os.symlink(target, last, dir_fd=directory)
    with tree.handle(new) as handle:
        furnish(path_of(handle), wanted, version.mtime)


def furnish(file: int | str, wanted: Attributes, mtime: int | None) -> None:
    """Set the attributes and the time, as far as the user may."""
    attributes.write(file, wanted)
    if mtime is not None:
        try:
            os.utime(file, ns=(mtime, mtime))
        except PermissionError:
            return
