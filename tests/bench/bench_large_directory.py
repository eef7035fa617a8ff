"""In the lab: the time until a checkpointed job starts, and the bytes copied for it, beside a large directory."""

import argparse
import statistics
import time

from tests.lab.checkpoints.jobs import provisioned_cluster
from tests.lab.harness.hosts import Lab
from tests.waiting import wait_for

FILL = """
import os, sys
top, count, size = sys.argv[1], *map(int, sys.argv[2:])
os.mkdir(top)
for number in range(count):
    os.makedirs(directory := f"{top}/{number // 500}", exist_ok=True)
    with open(f"{directory}/{number}", "wb") as file:
        file.write(os.urandom(size // count))
"""
MIB = 1 << 20


def used(lab):
    """By the job storage, with its metadata."""
    return int(lab.sh("head", "sync -f /srv/nodemend; df -B1 --output=used /srv/nodemend | tail -1"))


def run(cluster, directory, *options):
    """Returns the seconds from the submission to the job's first instruction, and the bytes that the storage gained."""
    lab = cluster.machine
    before = used(lab)
    submit = f"date +%s.%N; nodemend submit --checkpointable {' '.join(options)} -- date +%s.%N"
    began, job = lab.sh("head", submit, user="alice", cwd=directory).split()
    cluster.nodemend("wait", job, timeout=3600)
    return float(cluster.nodemend("logs", job).stdout) - float(began), used(lab) - before


def measure(cluster, files, size):
    lab = cluster.machine
    configure = "import yaml; p = '/etc/nodemend/agent.yml'; c = yaml.safe_load(open(p))"
    configure += "; c['storage']['quota'] = '80%'; yaml.safe_dump(c, open(p, 'w'))"
    lab.on("head", "/opt/nodemend/current/bin/python", "-c", configure)
    lab.on("head", "systemctl", "restart", "nodemend-agent")
    wait_for(lambda: "9.6 GiB" in cluster.nodemend("usage", user="alice").stdout, "the quota to apply")
    shapes = {"empty": (0, 0), "small": (200, 100 * MIB), "large": (files, size)}
    for name, shape in shapes.items():
        lab.on("head", "python3", "-c", FILL, name, *shape, user="alice", timeout=3600)
    empty, small, large = (f"/home/alice/{name}" for name in shapes)
    lab.on("head", "sync", "-f", large, timeout=3600)
    print(f"the large directory holds {size / MIB:,.0f} MiB in {files:,} files", flush=True)

    pairs = [(run(cluster, empty), run(cluster, large)) for _ in range(5)]
    (base, _), (seconds, gained) = (
        map(statistics.median, zip(*runs, strict=True)) for runs in zip(*pairs, strict=True)
    )
    print(
        f"one node: {seconds:.2f} s, {gained / MIB:.1f} MiB; empty: {base:.2f} s; ratio {seconds / base:.2f}",
        flush=True,
    )
    for what, directory, option in (
        ("an array of 100", large, "--array=1-100"),
        ("an array of 100, in a directory of 100 MiB", small, "--array=1-100"),
        ("two nodes", large, "--nodes=2"),
    ):
        began = time.monotonic()
        seconds, gained = run(cluster, directory, option)
        print(
            f"{what}: {seconds:.2f} s, {gained / MIB:,.1f} MiB; done after {time.monotonic() - began:.0f} s", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200_000)
    parser.add_argument("--mib", type=int, default=5 << 10)
    args, was_up = parser.parse_args(), bool(Lab().hosts)
    try:
        measure(provisioned_cluster(), args.files, args.mib * MIB)
    finally:
        if not was_up:
            Lab().down()


if __name__ == "__main__":
    main()
