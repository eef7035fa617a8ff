"""A checkpointed job's files into its subvolume and back, beside rsync. Both end with the results on the disk."""

import os
import subprocess
import tempfile
from pathlib import Path

from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs

from tests.bench.bench_transfer import fill, timed

SHAPES = {"one file of 1 GiB": (1, 1 << 30), "20,000 files of 4 KiB": (20_000, 4096)}


def rsync(source, target, *then):
    subprocess.run(["rsync", "-aHAX", "--delete", f"{source}/", target], check=True)
    if then:
        subprocess.run([*then, target], check=True)


def compare(top, shape):
    home, volume, peer = top / "home", top / "job/volume", top / "peer"
    fill(home, *shape)
    volume.mkdir(parents=True)
    job_files.lay_out(str(volume), os.getuid())
    copy_in = str(home), str(home), str(volume), 1 << 40, 1
    yield "copy in", timed(job_inputs.copy_in, *copy_in), timed(rsync, home, peer)
    back = job_files.deliver, str(volume), str(home), 1
    peers = rsync, volume / job_files.WORK, peer, "sync", "--file-system"
    yield "back, unchanged", timed(*back), timed(*peers)
    fill(volume / job_files.WORK, *shape)
    yield "back, all rewritten", timed(*back), timed(*peers)


def main():
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as top:
            for what, ours, peers in compare(Path(top), shape):
                print(f"{name}, {what}: {ours:.2f} s; rsync {peers:.2f} s", flush=True)


if __name__ == "__main__":
    main()
