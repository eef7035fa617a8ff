"""Files that are open under a name that is gone, while they still have another.

Every open file that is deleted on NFS is one, and so is a named semaphore. CRIU links such a file as `link_remap.N`,
expects that name at the restore, and yet removes it when it leaves the job running. So the links are noted during
the dump and made again before the restore.
"""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Container, Iterable

from .....plugins.module_utils.errors import NodemendError
from ....common.delivery.names import is_nfs_placeholder
from ..outside_files import DELETED, Holding

NOTES = "links"
"""In CRIU's working directory."""


def directories(holdings: Iterable[Holding], own: Iterable[str], private: Container[str] = ()) -> list[str]:
    """Where CRIU may make links: in the directories `own`, and beside the files `private`."""
    prefixes = tuple(f"{directory}/" for directory in own)
    paths = (each.path for each in holdings if each.path.startswith(prefixes) or each.path in private)
    return sorted({os.path.dirname(path) for path in paths if path.endswith(DELETED) or is_nfs_placeholder(path)})


def action_script(places: list[str]) -> bytes:
    find = f"find {shlex.join(places)} -maxdepth 1 -name 'link_remap.*' -printf '%i %p\\0'"
    return os.fsencode(f'#!/bin/sh\n[ "$CRTOOLS_SCRIPT_ACTION" != post-dump ] || {find} > {NOTES}\nexit 0\n')


def other_names(notes: bytes) -> dict[str, str]:
    """As the user, while the job is frozen: for each link that the script noted, a lasting name of its file."""
    names = {}
    for inode, _, link in (os.fsdecode(note).partition(" ") for note in notes.split(b"\0") if note):
        with os.scandir(os.path.dirname(link)) as entries:
            same = (each for each in entries if each.stat(follow_symlinks=False).st_ino == int(inode))
            other = next((each.path for each in same if not each.name.startswith("link_remap.")), None)
        if not other:
            raise NodemendError(f"the job holds a file deleted from {os.path.dirname(link)} and linked elsewhere")
        names[link] = other
    return names


def link_again(names: dict[str, str]) -> None:
    """As the user."""
    for link, other in names.items():
        with contextlib.suppress(FileExistsError):
            os.link(other, link)
    for placeholder in filter(is_nfs_placeholder, set(names.values())):
        os.unlink(placeholder)
