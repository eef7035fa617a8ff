"""In the lab: the pause for a checkpoint beside a bare `criu dump`, the time to recover, and the enclosure's cost."""

import re
import statistics
import subprocess
import time

from tests.lab.checkpoints.jobs import PROGRAMS, TWO_NODES, Job, provisioned_cluster
from tests.lab.harness.hosts import Lab
from tests.waiting import wait_for

# Without CAP_SYS_RESOURCE, only a process of the same real user may read another's limits.
BARE_DUMP = "setpriv --ruid alice --rgid alice --keep-groups criu dump --leave-running --tree {pid} -D {place}"


def last_pause(read, action):
    """The pause that the job itself felt during the action."""
    before = read().count("paused")
    action()
    wait_for(lambda: read().count("paused") > before, "the job to report its pause")
    return max(map(float, re.findall(r"paused (\S+)", read())[before:]))


def compare_pauses(lab, cluster, storage, runs, direct=False):
    job = Job(cluster, "--checkpointable", "--nodelist", "n1", "--", "python3", "measure.py", "hold")
    job.wait_for_output("ready")
    start = "setsid python3 /tmp/measure.py hold < /dev/null > /tmp/bare.log 2>&1 & echo $!"
    pid = lab.sh("n1", start, user="alice", cwd="/tmp")

    def bare_log():
        return lab.sh("n1", "cat /tmp/bare.log")

    def bare(place):
        dump = f"mkdir {place}; {BARE_DUMP.format(pid=pid, place=place)}; rm -r {place}"
        return last_pause(bare_log, lambda: lab.sh("n1", dump))

    wait_for(lambda: "ready" in bare_log(), "the peer's process")
    ours, theirs, durable = [], [], []
    for _ in range(runs):
        began = time.perf_counter()
        ours.append(last_pause(job.output, job.checkpoint))
        durable.append(time.perf_counter() - began)
        theirs.append(bare("/mnt/images"))
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(
        f"pause for 1 GiB, {storage}: {ours:.2f} s; bare criu dump to memory: {theirs:.2f} s; "
        f"ratio {ours / theirs:.2f} (target 1.25); durable after {statistics.median(durable):.1f} s"
    )
    if direct:
        print(f"bare criu dump straight to that storage: {bare('/srv/nodemend/direct'):.1f} s")
    lab.on("n1", "kill", pid)
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.nodemend("purge", "--force")


def pauses(lab, cluster):
    lab.write("n1", "/tmp/measure.py", (PROGRAMS / "measure.py").read_text())
    # CRIU keeps what it learns of the kernel at its first run.
    lab.on("n1", "criu", "check", check=False)
    lab.on("n1", "mount", "-t", "tmpfs", "-o", "size=2G", "tmpfs", "/mnt")
    compare_pauses(lab, cluster, "storage at full speed", runs=5)
    slow = ["bindfs", "-f", "--multithreaded", "--write-rate=40000000", "/srv/nodemend", "/srv/nodemend"]
    with subprocess.Popen(lab.command("n1", *slow)):
        try:
            wait_for(lambda: lab.ok("n1", "findmnt -t fuse /srv/nodemend"), "the slow mount")
            compare_pauses(lab, cluster, "storage held to 40 MB/s", runs=1, direct=True)
        finally:
            lab.on("n1", "umount", "--lazy", "/srv/nodemend")


def recovery(lab, cluster):
    job = Job(cluster, *TWO_NODES, "--checkpoint-every", "1h", "--", "mpirun", "python3", "measure.py", "tick")
    job.wait_for_output("computing")
    delays = []
    for run in range(2):
        job.checkpoint()
        node, died = job.show()["nodes"][run % 2], time.time()
        lab.kill(node)
        job.wait_for(lambda _, died=died: float(["0", *job.output().split()][-1]) > died, "it computed again")
        delays.append(float(job.output().split()[-1]) - died)
        lab.start(node)
        cluster.wait_for_node(node, "ready")
    print(f"from a node's death to computing again: {min(delays):.1f} to {max(delays):.1f} s (target 15)")
    job.nodemend("cancel")
    job.wait_for_end("cancelled")


def enclosure(lab, cluster):
    def run(*options):
        script = (
            "mpirun python3 measure.py exchange; mpirun lmp -in melt.in | awk '/^Loop time/ {t += $4} END {print t}'"
        )
        job = Job(cluster, *TWO_NODES, *options, "--", "sh", "-c", script)
        job.wait_for_end()
        return [float(word) for word in job.output().split()]

    runs = [(run(), run("--checkpointable")) for _ in range(2)]
    for index, (what, scale, unit) in enumerate(
        (("round trip of 8 bytes", 1e6, "us"), ("round trip of 4 MiB", 1e3, "ms"), ("LAMMPS, 2,048 atoms", 1, "s"))
    ):
        plain, enclosed = (scale * min(pair[kind][index] for pair in runs) for kind in (0, 1))
        print(f"{what}: {enclosed:.2f} {unit} enclosed, {plain:.2f} {unit} plain; ratio {enclosed / plain:.2f}")


def main():
    was_up = bool(Lab().hosts)
    try:
        cluster = provisioned_cluster()
        for part in (enclosure, recovery, pauses):
            part(cluster.machine, cluster)
    finally:
        if not was_up:
            Lab().down()


if __name__ == "__main__":
    main()
