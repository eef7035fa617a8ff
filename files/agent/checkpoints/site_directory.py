"""On the file server: the directory on a shared file system that a site has named for the packs of images.

SITE/.nodemend-checkpoints         shows that the file system is mounted; the storage role makes it
SITE/JOB-TIME/checkpoint-N         the packs, to which the checkpoint's link leads; each node writes its own
"""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from ....plugins.module_utils import durable
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery.remove import remove_tree

MARKER = ".nodemend-checkpoints"


def is_there(site: str) -> bool:
    return os.path.isfile(os.path.join(site, MARKER))


def vet(site: str, marker: str = MARKER, mode: int = 0o700) -> None:
    """Raise unless it is there, gives others than root no more than `mode`, and they cannot replace it."""
    if not os.path.isfile(os.path.join(site, marker)):
        raise NodemendError(f"{site} lacks {marker}; mount its file system, or run site.yml if that was purged")
    real = Path(site).resolve()
    if (status := real.stat()).st_uid or status.st_mode & 0o077 & ~mode:
        raise NodemendError(f"{site} is open to others than root; give it to root, with mode {mode:04o}")
    for parent in {*real.parents, *Path(site).parents}:
        status = parent.stat()
        if status.st_uid or (status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX):
            raise NodemendError(f"others than root can replace {site}, since they may write to {parent}")


def of(link: str, name: str) -> str | None:
    """The site's directory into which the link of the checkpoint JOB-TIME/checkpoint-N leads, if it does."""
    target = os.readlink(link) if os.path.islink(link) else ""
    return target.removesuffix(f"/{name}") if os.path.isabs(target) and target.endswith(f"/{name}") else None


def make(site: str, name: str) -> None:
    job = os.path.join(site, os.path.dirname(name))
    for directory in (job, os.path.join(site, name)):
        with contextlib.suppress(FileExistsError):
            os.mkdir(directory, 0o700)
        durable.sync(os.path.dirname(directory))


def remove(site: str, name: str) -> None:
    """It fails while the file system is away, so that the packs are not forgotten."""
    vet(site)
    if errors := remove_tree(path := os.path.join(site, name)).errors:
        raise NodemendError(f"cannot remove {path}: {errors[0]}")
    job = os.path.dirname(path)
    with contextlib.suppress(OSError):
        os.rmdir(job)
    durable.sync(job if os.path.isdir(job) else site)
