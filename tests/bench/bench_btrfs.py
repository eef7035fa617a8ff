"""The BTRFS modules beside community.general.btrfs_subvolume, and the library beside the btrfs command. Needs root.

The peer comes from PyPI's `ansible` package, which is installed once under .cache/.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs

CHECKOUT = Path(__file__).resolve().parents[2]
PEER = CHECKOUT / ".cache/community"
RUNS = 7


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, **options).stdout


def module(name, /, **arguments):
    """As a host runs it, without the connection that is the same for both."""
    request = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, default=str).encode()
    namespace, _, short = name.rpartition(".")
    environment = {**os.environ, "PYTHONPATH": str(PEER)}
    result = run(
        sys.executable, "-m", f"ansible_collections.{namespace}.plugins.modules.{short}", input=request, env=environment
    )
    assert json.loads(result)["changed"]


def compare(what, ours, peers):
    """Medians of turns taken alternately."""
    times = [], []
    for turn in range(RUNS):
        for took, action in zip(times, (ours, peers), strict=True):
            began = time.perf_counter()
            action(turn)
            took.append((time.perf_counter() - began) * 1000)
    mine, theirs = map(statistics.median, times)
    print(f"{what}: {mine:.1f} ms, peer {theirs:.1f} ms, ratio {theirs / mine:.1f} (target 2)")


def measure(top, size):
    def peer(**arguments):
        module("community.general.btrfs_subvolume", filesystem_label="nodemend-bench", **arguments)

    compare(
        f"module, snapshot among {size} subvolumes",
        lambda n: module("nodemend.hpc.btrfs_snapshot", source=top / "work", path=top / f"ours{n}"),
        lambda n: peer(name=f"/peers{n}", snapshot_source="/work"),
    )
    compare(
        f"module, delete among {size} subvolumes",
        lambda n: module("nodemend.hpc.btrfs_subvolume", path=top / f"ours{n}", state="absent"),
        lambda n: peer(name=f"/peers{n}", state="absent"),
    )
    compare(
        f"library, snapshot among {size} subvolumes",
        lambda n: btrfs.snapshot(f"{top}/work", f"{top}/call{size}-{n}"),
        lambda n: run("btrfs", "subvolume", "snapshot", "-r", top / "work", top / f"command{size}-{n}"),
    )


def main():
    if os.geteuid():
        sys.exit("skipped: mounting an image needs root")
    if not PEER.exists():
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", PEER, "ansible==12.*")
    with tempfile.TemporaryDirectory() as directory:
        image, top = Path(directory, "image"), Path(directory, "top")
        top.mkdir()
        run("truncate", "--size=2G", image)
        run("mkfs.btrfs", "--label=nodemend-bench", image)
        run("mount", "-o", "loop", image, top)
        try:
            btrfs.create(f"{top}/work")
            floor = timeit.repeat(lambda: run(sys.executable, "-c", "import ansible.module_utils.basic"), number=1)
            print(f"what any module takes to start: {statistics.median(floor) * 1000:.1f} ms")
            measure(top, 10)
            for number in range(2000):
                btrfs.create(f"{top}/job{number}")
            for number in range(100_000):
                (top / "work" / str(number)).touch()
            btrfs.sync(str(top))
            measure(top, 2000)
        finally:
            run("umount", top)


if __name__ == "__main__":
    main()
