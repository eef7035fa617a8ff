"""Every page and listing, with 10,000 nodes and a million ended jobs. Usage: bench_pages [NODES [JOBS]]"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client

from tests.bench.made_up import make_up
from tests.integration.loopback import Loopback

TARGET, ROUNDS, KINDS_WAITING = 300, 3, 100
FOR_ALL = """
    / /nodes /nodes?state=gated /nodes?q=cn[00001-00200] /nodes/cn00001 /nodes/cn00001?span=90d /jobs /jobs?all=1
    /jobs?state=completed /jobs?state=failed /jobs/1 /repairs /events /events?node=cn00001 /events?kind=nothing
    /report /report?days=365 /metrics
    /v1/nodes /v1/nodes/cn00001 /v1/nodes/cn00001/history /v1/jobs /v1/jobs?all=1 /v1/jobs?state=completed
    /v1/jobs?state=timeout /v1/jobs?all=1&node=cn00001 /v1/events /v1/events?job=1 /v1/repairs /v1/incidents /v1/report
    /jobs?all=1&name=nothing /jobs?state=failed&name=melt&node=cn00001
"""
FOR_OPERATORS = "/repairs/1 /jobs?user=rare&state=completed /jobs?user=user3&state=timeout /v1/jobs?all=1&user=user3"


def with_token(cluster, client, **options):
    token = client.post("/v1/tokens", options)["token"]
    return Client(cluster.url, cluster.ca, lambda: token)


def milliseconds(client, path):
    """The pause outlasts the server's memory of why jobs wait."""
    time.sleep(0.5 if path.endswith("/jobs") else 0)
    began = time.perf_counter()
    client.send("GET", path)
    return 1000 * (time.perf_counter() - began)


def measure(cluster):
    operator, user = with_token(cluster, cluster.api, operator=True), with_token(cluster, cluster.as_user("rare", 2000))
    print(f"{'ms, median of ' + str(ROUNDS):<42}{'operator':>9}{'user':>7}")
    slowest = 0
    for paths, clients in ((FOR_ALL, (operator, user)), (FOR_OPERATORS, (operator,))):
        for path in paths.split():
            took = [statistics.median(milliseconds(client, path) for _ in range(ROUNDS)) for client in clients]
            slowest = max(slowest, *took)
            print(
                f"{path:<44}{''.join(f'{each:7.0f}' for each in took)}{'  MISSED' * (max(took) > TARGET)}", flush=True
            )
    print(f"slowest: {slowest:.0f} ms (target {TARGET})")


def main(nodes=10_000, jobs=1_000_000):
    names = [f"cn{number:05}" for number in range(1, nodes + 1)]
    with tempfile.TemporaryDirectory() as root, Loopback(Path(root), nodes=(), quiet=True) as cluster:
        make_up(cluster, names, jobs)
        cluster.submit("", name="blocks the queue", nodes=nodes - nodes // 20, exclusive=True, priority=100)
        for kind in range(1, KINDS_WAITING):
            cluster.submit("", nodes=min(2 ** (kind % 11), nodes // 2), cores_per_task=64, memory=kind << 20)
        size = (cluster.root / "server" / "nodemend.db").stat().st_size
        print(f"{nodes} nodes, {jobs} ended jobs, {KINDS_WAITING} kinds of waiting job; database {size >> 20} MiB")
        measure(cluster)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
