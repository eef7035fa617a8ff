"""Storing images that do not compress, until they are durable, and reading them back, each beside `dd`."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from ansible_collections.nodemend.hpc.files.agent.checkpoints import images

from tests.waiting import wait_for

MEMORY = "/dev/shm"
SLOW = 40_000_000


def timed(work, *arguments):
    began = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - began, result


def dd(source, target, *options):
    subprocess.run(["dd", f"if={source}", f"of={target}", "bs=4M", "status=none", *options], check=True)


def forget_cached(directory):
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def once(dump, storage, ours):
    """The seconds to store, and to read back into memory."""
    with tempfile.TemporaryDirectory(dir=storage) as there, tempfile.TemporaryDirectory(dir=MEMORY) as back:
        if ours:
            storing, image = timed(images.pack, str(dump), there, "0.image")
        else:
            storing, _ = timed(dd, dump / "pages", f"{there}/pages", "conv=fsync")
        forget_cached(Path(there))
        reading, _ = timed(images.unpack, there, image, back) if ours else timed(dd, f"{there}/pages", f"{back}/pages")
        subprocess.run(["cmp", dump / "pages", f"{back}/pages"], check=True)
    return storing, reading


def compare(what, storage, mib, runs):
    with tempfile.TemporaryDirectory(dir=MEMORY) as name:
        with open(f"{name}/pages", "wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(mib))
        # Each goes first in turn, since a virtual machine fills memory faster if that was freed a moment ago.
        turns = [(ours, once(Path(name), storage, ours)) for run in range(runs) for ours in (run % 2, 1 - run % 2)]
    for step, verb in enumerate(("storing", "reading")):
        peer, ours = (statistics.median(times[step] for who, times in turns if who == side) for side in (0, 1))
        speeds = f"{mib / ours:.0f} MiB/s, dd {mib / peer:.0f}"
        print(f"{verb} {mib} MiB, {what}: {speeds}; ratio {peer / ours:.2f} (target 0.7)")


@contextlib.contextmanager
def slowed(parent):
    with tempfile.TemporaryDirectory(dir=parent) as place:
        rates = (f"--read-rate={SLOW}", f"--write-rate={SLOW}")
        with subprocess.Popen(["bindfs", "-f", "--multithreaded", *rates, place, place]):
            try:
                wait_for(lambda: os.path.ismount(place), "the slow mount")
                yield place
            finally:
                subprocess.run(["umount", "--lazy", place], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--disk", default="/var/tmp", help="a directory on the storage to measure")
    args = parser.parse_args()
    compare("in memory", MEMORY, args.mib, args.runs)
    compare(f"on {args.disk}", args.disk, args.mib, args.runs)
    if os.geteuid() or not shutil.which("bindfs"):
        print("slow storage needs root and bindfs")
        return
    with slowed(args.disk) as place:
        compare("held to 40 MB/s", place, args.mib // 16, 1)


if __name__ == "__main__":
    main()
