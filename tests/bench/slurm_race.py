"""The part of bench_slurm.py that runs on the lab's login host, as a user. Prints its figures as JSON."""

import json
import os
import random
import statistics
import subprocess
import sys
import time

from ansible_collections.nodemend.hpc.plugins.module_utils.client import user_client
from ansible_collections.nodemend.hpc.plugins.module_utils.client_config import read_client_config

STAMP = "date +%s.%N > stamp"
NODES = "n[1-2]"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def start_delay(submit):
    # Slurm schedules once a second, so a steady rhythm of submissions would meet it at the same phase each time.
    time.sleep(random.uniform(0.1, 1.1))
    open("stamp", "w").close()
    asked = time.time()
    submit()
    while not os.path.getsize("stamp"):
        time.sleep(0.05)
    with open("stamp") as stamp:
        return float(stamp.read()) - asked


def latency():
    api = user_client(read_client_config())
    spec = {"directory": os.getcwd(), "command": ["date", "+%s.%N"], "output": "stamp", "nodelist": NODES}
    ways = {
        "sbatch": lambda: run("sbatch", "--output=/dev/null", "--wrap", STAMP),
        "submit": lambda: run("nodemend", "submit", "--nodelist", NODES, "--", "sh", "-c", STAMP),
        "api": lambda: api.post("/v1/jobs", {"spec": spec}),
    }
    rounds = [{name: start_delay(submit) for name, submit in ways.items()} for _ in range(15)]
    return {name: statistics.median(each[name] for each in rounds) for name in ways}


def throughput(slots, partition, nodes):
    """Each gets an array that keeps it busy for several seconds."""
    theirs, ours = 8 * int(slots), 1000
    began = time.monotonic()
    job = run("sbatch", "--parsable", "-p", partition, "-o/dev/null", f"--array=1-{theirs}", "--wrap", "true").strip()
    while run("squeue", "--noheader", "--format=%A"):
        time.sleep(0.25)
    middle = time.monotonic()
    run("nodemend", "submit", "--wait", "--nodelist", nodes, "--array", f"1-{ours}", "--", "true")
    ended = time.monotonic()
    assert run("squeue", "-h", "--array", "--states=all", f"--jobs={job}", "-o%T").split() == ["COMPLETED"] * theirs
    return {"slurm": theirs / (middle - began), "nodemend": ours / (ended - middle)}


def hyperqueue(libraries, slots):
    """Its server and one worker on this host, with no output kept."""
    sys.path.insert(0, libraries)
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    job, count = Job(), 3000
    for _ in range(count):
        job.program(["true"], stdout=None, stderr=None)
    with LocalCluster(worker_config=WorkerConfig(int(slots))) as cluster:
        client, began = cluster.client(), time.monotonic()
        client.wait_for_jobs([client.submit(job)])
        return count / (time.monotonic() - began)


def hooks():
    """As root, on one of Slurm's nodes."""
    times = {"prolog": [], "epilog": []}
    for job in range(10**6, 10**6 + 31):
        for hook, seen in times.items():
            time.sleep(0.05)
            began = time.monotonic()
            subprocess.run(f"/usr/local/sbin/nodemend-{hook}", env={"SLURM_JOB_ID": str(job)}, check=True)
            seen.append(time.monotonic() - began)
    return {hook: statistics.median(seen) for hook, seen in times.items()}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
