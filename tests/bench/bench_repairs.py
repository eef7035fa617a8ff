"""From a fault on a lab host to the node being ready again, at default settings."""

import time

from tests.lab import repair_site
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab


def measure(lab, cluster):
    """The end is the server's own time stamp, so that our polling adds nothing."""
    for node, (playbook, fault) in repair_site.FAULTS.items():
        cluster.wait_for_node(node, "ready")
        before = repair_site.latest_repair(cluster)
        lab.sh(node, fault)
        began = time.time()
        repair = repair_site.wait_for_repair(cluster, node, playbook, after=before)
        cluster.wait_for_node(node, "ready")
        ready = cluster.query("events", "--node", node, "--kind", "ready")[-1]["time"]
        yield (
            f"{playbook}: ready {ready - began:.1f} s after the fault (target 20);"
            f" the playbook began at {repair['started'] - began:.1f} s and took {repair['duration']:.1f} s"
        )


def main():
    lab = Lab()
    was_up = bool(lab.hosts)
    lab.up()
    try:
        repair_site.provision(lab)
        print(*measure(lab, Cluster(lab)), sep="\n")
    finally:
        if not was_up:
            lab.down()


if __name__ == "__main__":
    main()
