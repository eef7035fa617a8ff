"""On the file server: what stands in for subvolumes and snapshots where the job storage has no BTRFS."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Sequence

from ....plugins.module_utils import durable
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.recovery.remove import remove_tree

MARKER = ".nodemend-storage"
_TAR = ("tar", "--file=-", "--numeric-owner", "--acls", "--xattrs", "--xattrs-include=user.*")
_CHANGED_MEANWHILE = 1


def create(path: str, groups: Sequence[int] = ()) -> None:
    os.mkdir(path, 0o700)
    durable.sync(os.path.dirname(path))


def snapshot(source: str, path: str, *, read_only: bool = True, groups: Sequence[int] = ()) -> None:
    """A copy, which appears whole and on disk. The job is frozen meanwhile, and what else changes is not its state.

    Unlike cp, tar walks by descriptors, so the user cannot lead root elsewhere by swapping a directory for a link.
    """
    remove_tree(draft := draft_of(path))
    os.mkdir(draft, 0o700)
    os.mkdir(copy := os.path.join(draft, "copy"))
    with tempfile.TemporaryFile() as complaints:
        pack = [*_TAR, "--create", "--format=posix", "--sparse", f"--directory={source}", "."]
        with subprocess.Popen(pack, stdout=subprocess.PIPE, stderr=complaints) as reader:
            unpack = [*_TAR, "--extract", "--preserve-permissions", f"--directory={copy}"]
            writer = subprocess.run(unpack, stdin=reader.stdout, stderr=complaints, check=False)
        if writer.returncode or reader.returncode not in (0, _CHANGED_MEANWHILE):
            complaints.seek(0)
            raise NodemendError(f"cannot copy {source}: {complaints.readline().decode(errors='replace').strip()}")
    durable.sync_file_system(copy)
    os.rename(copy, path)
    os.rmdir(draft)
    durable.sync(os.path.dirname(path))


def draft_of(path: str) -> str:
    """Root's alone, so that nobody can change a copy while it is made."""
    return f"{path}.draft"
