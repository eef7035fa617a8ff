"""In the lab: a checkpoint's pause beside `criu dump`, what it stores, the time to recover, the enclosure's cost."""

import argparse
import re
import statistics
import subprocess
import time

from tests.lab.checkpoints.jobs import PROGRAMS, TWO_NODES, Job, provisioned_cluster
from tests.lab.harness.hosts import Lab
from tests.waiting import wait_for

# Without CAP_SYS_RESOURCE, only a process of the same real user may read another's limits.
BARE_DUMP = "setpriv --ruid alice --rgid alice --keep-groups criu dump --leave-running --tree {pid} -D {place}"


def last_pause(read, action, stops=1):
    """The pause that the job itself felt during the action, which stops it so many times."""
    # A virtual machine fills memory faster if that was freed a moment ago, which would favour whoever comes second.
    time.sleep(3)
    before = read().count("paused")
    action()
    wait_for(lambda: read().count("paused") > before, "the job to report its pause")
    return sum(sorted(map(float, re.findall(r"paused (\S+)", read())[before:]))[-stops:])


def compare_pauses(lab, cluster, mib, storage, runs, direct=False):
    job = Job(cluster, "--checkpointable", "--nodelist", "n1", "--", "python3", "measure.py", "hold", mib)
    job.wait_for_output("ready")
    start = f"setsid python3 /tmp/measure.py hold {mib} < /dev/null > /tmp/bare.log 2>&1 & echo $!"
    pid = lab.sh("n1", start, user="alice", cwd="/tmp")

    def bare_log():
        return lab.sh("n1", "cat /tmp/bare.log")

    def checkpoint():
        began = time.perf_counter()
        job.checkpoint()
        durable.append(time.perf_counter() - began)

    def bare(place):
        dump = f"mkdir {place}; {BARE_DUMP.format(pid=pid, place=place)}; rm -r {place}"
        return last_pause(bare_log, lambda: lab.sh("n1", dump))

    wait_for(lambda: "ready" in bare_log(), "the peer's process")
    ours, same, durable = [], [], []
    for _ in range(runs):
        ours.append(last_pause(job.output, checkpoint))
        same.append(bare("/mnt/same/images"))
    ours, same = map(statistics.median, (ours, same))
    print(f"pause for {mib} MiB, {storage}: {ours:.2f} s")
    print(f"  durable after {', '.join(f'{each:.1f}' for each in durable)} s; only the first two are whole")
    print(f"  bare criu dump to a tmpfs, as ours: {same:.2f} s; ratio {ours / same:.2f} (target 1.25)")
    if direct:
        print(f"  bare criu dump straight to that storage: {bare('/srv/nodemend/direct'):.1f} s")
    lab.on("n1", "kill", pid)
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.nodemend("purge", "--force")


def pauses(lab, cluster, mib):
    lab.write("n1", "/tmp/measure.py", (PROGRAMS / "measure.py").read_text())
    # CRIU keeps what it learns of the kernel at its first run.
    lab.on("n1", "criu", "check", check=False)
    lab.sh("n1", "mount --mkdir -t tmpfs -o size=2G tmpfs /mnt/same")
    compare_pauses(lab, cluster, mib, "storage at full speed", runs=5)
    slow = ["bindfs", "-f", "--multithreaded", "--write-rate=40000000", "/srv/nodemend", "/srv/nodemend"]
    with subprocess.Popen(lab.command("n1", *slow)):
        try:
            wait_for(lambda: lab.ok("n1", "findmnt -t fuse /srv/nodemend"), "the slow mount")
            compare_pauses(lab, cluster, mib, "storage held to 40 MB/s", runs=1, direct=True)
        finally:
            lab.on("n1", "umount", "--lazy", "/srv/nodemend")


def increments(cluster, mib):
    def report(what, job, taken):
        shares = ", ".join(f"{each['stored'] / each['size']:.1%}" for each in taken)
        print(f"stored by each checkpoint of {what}, {taken[-1]['size'] >> 20} MiB: {shares}")
        job.nodemend("cancel")
        job.wait_for_end("cancelled")
        job.nodemend("purge", "--force")

    def steps(job):
        return max(map(int, re.findall(r"^ *([0-9]+) +[0-9.]+ +-", job.output(), re.MULTILINE)), default=0)

    job, taken = Job(cluster, "--checkpointable", "--", "python3", "measure.py", "churn", mib, "GATES"), []
    for turn in range(6):
        job.open_gates(turn - 1 if turn else "start")
        job.wait_for_output(f"turn {turn}:")
        taken.append(job.checkpoint())
    report("a job that changes 2% (target 5% from the third on)", job, taken)

    endless = r"fix 1 all nve\nthermo 10\nthermo_modify flush yes\nrun 99999"
    larger = f"sed -i 's/0 8/0 30/g; s/^include.*/{endless}/' melt.in"
    job, taken = Job(cluster, "--checkpointable", "--", "lmp", "-in", "melt.in", "-nonbuf", before=larger), []
    for _ in range(4):
        # In that time it makes new lists of neighbours.
        wanted = steps(job) + 20
        job.wait_for(lambda _, wanted=wanted: steps(job) >= wanted, "twenty more steps")
        taken.append(job.checkpoint())
    report("LAMMPS with 108,000 atoms", job, taken)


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the memory of the job that is paused")
    parser.add_argument("--only", choices=("enclosure", "recovery", "increments", "pauses"), nargs="+")
    args, was_up = parser.parse_args(), bool(Lab().hosts)
    try:
        cluster = provisioned_cluster()
        parts = {
            "enclosure": lambda: enclosure(cluster.machine, cluster),
            "recovery": lambda: recovery(cluster.machine, cluster),
            "increments": lambda: increments(cluster, args.mib),
            "pauses": lambda: pauses(cluster.machine, cluster, args.mib),
        }
        for name in args.only or parts:
            parts[name]()
    finally:
        if not was_up:
            Lab().down()


if __name__ == "__main__":
    main()
