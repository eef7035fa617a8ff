"""Real mounts that fail on demand: a small tmpfs to fill, and a FUSE daemon that answers, stalls or goes stale.

Run as a script, this is the daemon. It serves one empty directory.
"""

import contextlib
import errno
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

_LOOKUP, _GETATTR, _STATFS, _INIT = 1, 3, 17, 26
_UNANSWERED = (2, 36, 42)


def _need_root():
    if os.geteuid():
        import pytest

        pytest.skip("mounting needs root")


@contextlib.contextmanager
def tmpfs(path, options="size=8m"):
    _need_root()
    path.mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"mode=755,{options}", "test", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=False, capture_output=True)


def fill(directory):
    """Use up every block, and return the file that holds them."""
    filler = directory / "filler"
    with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    return filler


REFUSALS = {"stale": errno.ESTALE, "denied": errno.EACCES}


class FuseShare:
    """`behave` takes `well`, `stale`, `denied`, `slow`, or `deaf`, which leaves even SIGKILL waiting."""

    def __init__(self, path):
        self.path, self._mood = path, path.with_name(f"{path.name}.mood")

    def __enter__(self):
        _need_root()
        self.path.mkdir(parents=True, exist_ok=True)
        self.behave("well")
        with open("/dev/fuse", "r+b", buffering=0) as device:
            number = device.fileno()
            options = f"fd={number},rootmode=40000,user_id=0,group_id=0,allow_other"
            mount = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse.share", "-o", options, "test"]
            subprocess.run([*mount, self.path], pass_fds=[number], check=True)
            self._attached = True
            self.daemon = subprocess.Popen(
                [sys.executable, "-IS", __file__, str(number), self._mood], pass_fds=[number]
            )
        os.stat(self.path)
        return self

    def __exit__(self, *_):
        self.daemon.kill()
        self.daemon.wait()
        if self._attached:
            self.detach()

    def detach(self):
        """Whoever waits on it goes on waiting."""
        subprocess.run(["umount", "--lazy", "--no-canonicalize", "--internal-only", self.path], check=True)
        self._attached = False

    def behave(self, mood):
        draft = self._mood.with_suffix(".draft")
        draft.write_text(mood)
        draft.rename(self._mood)

    def wait_for_request(self):
        """Until the deaf daemon has taken one."""
        from tests.waiting import wait_for

        wait_for(self._mood.with_suffix(".taken").exists, "a request")

    def stop(self):
        self.daemon.send_signal(signal.SIGSTOP)

    def go_on(self):
        self.daemon.send_signal(signal.SIGCONT)


def _answer(operation):
    if operation == _INIT:
        return 0, struct.pack("IIIIHHI", 7, 22, 0, 0, 16, 12, 4096)
    if operation == _GETATTR:
        return 0, bytes(16) + struct.pack("6Q10I", 1, 0, 0, 0, 0, 0, 0, 0, 0, 0o40755, 2, 0, 0, 0, 4096, 0)
    if operation == _STATFS:
        return 0, struct.pack("5Q10I", 1000, 900, 900, 1000, 900, 4096, 255, 4096, *[0] * 7)
    return errno.ENOENT if operation == _LOOKUP else errno.ENOSYS, b""


def _serve(device, mood_file):
    while True:
        _, operation, unique = struct.unpack_from("IIQ", os.read(device, 1 << 17))
        mood = mood_file.read_text()
        if mood == "deaf":
            mood_file.with_suffix(".taken").touch()
        if operation in _UNANSWERED or mood == "deaf":
            continue
        if mood == "slow":
            time.sleep(0.05)
        error, body = (REFUSALS[mood], b"") if mood in REFUSALS else _answer(operation)
        with contextlib.suppress(FileNotFoundError):
            os.write(device, struct.pack("IiQ", 16 + len(body), -error, unique) + body)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), Path(sys.argv[2]))
