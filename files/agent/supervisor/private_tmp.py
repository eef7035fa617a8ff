"""Gives a job a /tmp of its own. It lies in the job's scratch directory, so it counts as the job's and goes with it."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterable

from ....plugins.module_utils.messages.jobs import JobSpec
from .. import kernel
from ..checkpoints.account import Account

DIRECTORY = ".nodemend-tmp"
MAX_NAMED = 64
_HANDLE = os.O_PATH | os.O_NOFOLLOW


def enter_private_tmp(account: Account, scratch: str, spec: JobSpec, outputs: Iterable[str]) -> None:
    """Called by root in a child. The entries of the host's /tmp that the job was pointed to stay where they are.

    Nothing changes for a job that starts in /tmp itself, or on a host that allows no mount namespace.
    """
    with account.acting():
        if os.path.realpath(spec.directory) == "/tmp":
            return
        places = [scratch, spec.directory, account.home, *outputs]
        words = [word for text in (*spec.command, *spec.environment.values()) for word in _paths_in(text)]
        named = {_entry(form) for path in (*places, *words[:MAX_NAMED]) for form in (path, os.path.realpath(path))}
        for path in map(os.path.realpath, outputs):
            if os.path.dirname(path) == "/tmp":
                with contextlib.suppress(OSError):
                    os.mknod(path, 0o666 & ~spec.umask)
    try:
        kernel.unshare("mnt")
    except PermissionError:
        return
    kernel.mount("none", "/", flags=kernel.MS_REC | kernel.MS_SLAVE)
    hosts = os.open("/tmp", os.O_PATH)
    _bind(os.open(os.path.join(scratch, DIRECTORY), _HANDLE | os.O_DIRECTORY), os.open("/tmp", os.O_PATH))
    own = os.open("/tmp", os.O_PATH)
    for name in filter(None, named):
        with contextlib.suppress(FileNotFoundError):
            _carry_over(name, hosts, own)


def _paths_in(text: str) -> list[str]:
    """Those in /tmp, in an argument or a variable such as `/tmp/a`, `--in=/tmp/a` or `FILE:/tmp/a:/b`."""
    return [part for part in text.replace("=", ":").split(":") if part.startswith("/tmp/") and len(part) < 256]


def _entry(path: str) -> str:
    """The name in /tmp under which the path lies, if it does."""
    top, name, *_ = [*os.path.normpath(path).split("/")[1:], "", ""]
    return name if top == "tmp" else ""


def _carry_over(name: str, hosts: int, own: int) -> None:
    """Show one entry as it is. No link is followed, so the user reaches no more than in the host's /tmp."""
    source = os.open(name, _HANDLE, dir_fd=hosts)
    mode = os.fstat(source).st_mode
    with contextlib.suppress(FileExistsError):
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink("", dir_fd=source), name, dir_fd=own)
        elif stat.S_ISDIR(mode):
            os.mkdir(name, dir_fd=own)
        else:
            os.mknod(name, dir_fd=own)
    if not stat.S_ISLNK(mode):
        _bind(source, os.open(name, _HANDLE, dir_fd=own))


def _bind(source: int, target: int) -> None:
    kernel.mount(f"/proc/self/fd/{source}", f"/proc/self/fd/{target}", flags=kernel.MS_BIND | kernel.MS_REC)
