"""What the daemons must know of SELinux."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def same_domain() -> Iterator[None]:
    """Programs that this thread starts meanwhile stay in its domain.

    A policy moves some, such as mkfs and journalctl, into domains made for the boot, where they cannot use our files.
    """
    with contextlib.ExitStack() as afterwards:
        if os.path.exists("/sys/fs/selinux/enforce"):
            # A confined caller, such as a monitoring daemon, has no say and keeps the policy's choice.
            with contextlib.suppress(PermissionError), open("/proc/thread-self/attr/current", "rb") as current:
                _set_next(current.read())
                afterwards.callback(_set_next, b"\n")
        yield


def _set_next(context: bytes) -> None:
    with open("/proc/thread-self/attr/exec", "wb", buffering=0) as attribute:
        attribute.write(context)
