"""A small file system in a sparse file. Unlike an archive, a copy keeps the inode numbers, which SQLite checks."""

from __future__ import annotations

import errno
import fcntl
import os
import shutil
import struct
import subprocess
from collections.abc import Iterator

from ....plugins.module_utils import selinux
from ....plugins.module_utils.errors import NodemendError
from ....plugins.module_utils.processes import SYSTEM_PATH
from ...common.delivery import content

OPTIONS = "nobarrier,discard,noinit_itable,errors=remount-ro"
"""It never outlives its node, and gives back the room of what is deleted."""
# Only features that every supported kernel has, so that any node can mount what another has made.
_FEATURES = "none,extent,dir_index,dir_nlink,filetype,ext_attr,extra_isize,large_file,huge_file,flex_bg,uninit_bg"
_GET_FREE, _CONFIGURE, _AUTOCLEAR = 0x4C82, 0x4C0A, 4
_EXTENT, _NOWHERE = struct.Struct("!QQ"), 1 << 62


def make(image: int, size: int) -> None:
    if not (program := shutil.which("mkfs.ext4", path=SYSTEM_PATH)):
        raise NodemendError("mkfs.ext4 is not installed; it is in e2fsprogs")
    os.ftruncate(image, size)
    layout = ("-b4096", "-I256", "-i8192", "-m0", f"-O{_FEATURES},sparse_super2")
    lazily = "-Elazy_itable_init=1,nodiscard,num_backup_sb=0"
    command = [program, "-qF", *layout, lazily, f"/proc/self/fd/{image}"]
    with selinux.same_domain():
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, pass_fds=[image], check=False)
    if done.returncode:
        raise NodemendError(f"mkfs.ext4 failed: {' '.join(os.fsdecode(done.stderr).split())}")


def attach(image: int) -> str:
    """A loop device, which goes once this process has ended and nothing has it mounted."""
    control = os.open("/dev/loop-control", os.O_RDWR)
    while True:
        device = os.open(path := f"/dev/loop{fcntl.ioctl(control, _GET_FREE)}", os.O_RDWR)
        try:
            fcntl.ioctl(device, _CONFIGURE, struct.pack("=I56xI240x", image, _AUTOCLEAR))
        except OSError as error:
            os.close(device)
            if error.errno != errno.EBUSY:
                raise
        else:
            return path


def save(image: int, path: str) -> None:
    """Write all of it that is no hole, each stretch after its place and its length."""
    with open(path, "wb") as file:
        for start, end in content.extents(image, os.fstat(image).st_size):
            file.write(_EXTENT.pack(start, end - start))
            file.writelines(content.blocks(image, start, end))


def runs(path: str) -> Iterator[tuple[int, int]]:
    """Where each part of a saved image belongs, and its length. A header belongs nowhere."""
    with open(path, "rb") as file:
        while header := file.read(_EXTENT.size):
            start, length = _EXTENT.unpack(header)
            yield from ((_NOWHERE, len(header)), (start, length))
            file.seek(length, os.SEEK_CUR)


def load(image: int, path: str) -> None:
    with open(path, "rb") as file:
        while header := file.read(_EXTENT.size):
            start, length = _EXTENT.unpack(header)
            os.ftruncate(image, start)
            os.lseek(image, start, os.SEEK_SET)
            for done in range(0, length, content.BLOCK):
                content.write(image, file.read(min(length - done, content.BLOCK)))
