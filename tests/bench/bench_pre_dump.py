"""In the virtual machine, whose kernel tracks dirty pages: a checkpoint's pause beside a bare `criu dump`."""

import argparse
import statistics

from tests.bench.bench_checkpoint import BARE_DUMP, last_pause
from tests.lab.checkpoints.jobs import PROGRAMS, Job, vm_cluster
from tests.lab.harness.vm import VM
from tests.waiting import wait_for

RUNS = 3


def ours(cluster, mib):
    job = Job(cluster, "--checkpointable", "--", "python3", "measure.py", "stir", mib)
    job.wait_for_output("ready", timeout=600)
    job.checkpoint()
    pauses = [last_pause(job.output, job.checkpoint, stops=2) for _ in range(RUNS)]
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    return statistics.median(pauses)


def bare(vm, mib):
    def log():
        return vm.sh("vm", "cat /tmp/bare.log")

    vm.write("vm", "/tmp/measure.py", (PROGRAMS / "measure.py").read_text())
    vm.sh("vm", "mount --mkdir -t tmpfs -o size=90% tmpfs /mnt/same")
    start = f"setsid python3 /tmp/measure.py stir {mib} < /dev/null > /tmp/bare.log 2>&1 & echo $!"
    pid, place = vm.sh("vm", start, user="alice", cwd="/tmp"), "/mnt/same/images"
    wait_for(lambda: "ready" in log(), "the peer's process", 600, every=2)
    dump = f"mkdir {place}; {BARE_DUMP.format(pid=pid, place=place)}; rm -r {place}"
    return statistics.median([last_pause(log, lambda: vm.sh("vm", dump)) for _ in range(1 + RUNS)][1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the memory of the job that is paused")
    mib, vm = parser.parse_args().mib, VM()
    try:
        vm.up(memory="8G")
        first, second = ours(vm_cluster(vm), mib), bare(vm, mib)
    finally:
        vm.down()
    print(f"pause for {mib} MiB of which 2% keep changing, both stops together: {first:.2f} s")
    print(f"  bare criu dump to a tmpfs: {second:.2f} s; ratio {first / second:.2f} (target 0.25)")


if __name__ == "__main__":
    main()
