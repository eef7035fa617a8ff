"""What a user waits for: each query of the command, a job's start, short jobs, and a large array."""

import statistics
import tempfile
import time
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils.client import user_client

from tests.integration.loopback import Loopback


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def start_delay(cluster):
    asked = time.time()
    number = cluster.submit("", command=["date", "+%s.%N"])
    time.sleep(0.1)
    cluster.wait_for_job(number)
    return float(cluster.output(number)) - asked


def main():
    with (
        tempfile.TemporaryDirectory() as root,
        Loopback(Path(root), agent={"sweep_interval": 3}, quiet=True) as cluster,
    ):
        token = cluster.api.post("/v1/tokens", {"operator": True})["token"]
        cluster.api = user_client({**cluster.settings, "token": token})
        delay = statistics.median(start_delay(cluster) for _ in range(30))
        print(f"API call to the job's first instruction, no cgroup: {delay * 1000:.1f} ms (target 15)")
        took = timed(cluster.nodemend, "submit", "--wait", "--array", "1-1000", "--", "true")
        print(f"1,000 short jobs on 8 slots, no cgroup: {1000 / took:.0f} jobs/s")
        for query in ("nodes", "node n1", "jobs", "jobs --all", "job 1", "logs 1", "events", "repairs"):
            took = statistics.median(timed(cluster.nodemend, *query.split()) for _ in range(9))
            print(f"nodemend {query}: {took * 1000:.0f} ms (target 150)")
        cluster.nodemend("drain", "n[1-2]", "--reason", "to keep the array waiting")
        print(f"submit 100,000 tasks: {timed(cluster.nodemend, 'submit', '-a', '1-100000', '--', 'true'):.2f} s")
        took = statistics.median(timed(cluster.nodemend, "jobs") for _ in range(5))
        print(f"nodemend jobs, with them waiting: {took * 1000:.0f} ms (target 150)")
        print(f"cancel them: {timed(cluster.nodemend, 'cancel', 1031):.2f} s")


if __name__ == "__main__":
    main()
