"""site.yml on the lab: the first run, one that changes nothing, and the time per host on more hosts. Needs root."""

import argparse
import resource
import statistics
import tempfile
import time

from tests.lab.harness.hosts import Lab
from tests.local_cluster import changes


def timed_site(lab, more_hosts):
    """Seconds on the clock, the controller's seconds of CPU, and whether anything changed."""
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = lab.playbook("nodemend.hpc.site", "-i", more_hosts, env={"ANSIBLE_NOCOLOR": "1"})
    took, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert changes(done).keys() == set(lab.hosts)
    return took, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, any(changes(done).values())


def timed_ping(lab, more_hosts):
    began = time.perf_counter()
    lab.controller("ansible", "all", "-i", lab.inventory, "-i", more_hosts, "-m", "ping")
    return time.perf_counter() - began


def measure(lab, nodes):
    lab.up(nodes)
    lab.each(lambda node: lab.install(node, "criu", "nftables"), lab.nodes)
    lab.install("head", "btrfs-progs")
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as inventory:
        print("[nodemend_compute]", *lab.nodes, sep="\n", file=inventory, flush=True)
        first, _, _ = timed_site(lab, inventory.name)
        again, controller, changed = timed_site(lab, inventory.name)
        ping = statistics.median(timed_ping(lab, inventory.name) for _ in range(3))
    assert not changed
    hosts = len(lab.hosts)
    print(
        f"{nodes} nodes: first run {first:.1f} s, unchanged {again:.1f} s ({controller:.1f} s of it on the controller)"
    )
    print(f"  ansible -m ping of the same hosts: {ping:.2f} s; ratio {again / ping:.1f} (target 6)")
    return first / hosts, again / hosts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=30, help="the larger cluster; 0 for none")
    nodes, lab = parser.parse_args().nodes, Lab()
    was_up = bool(lab.hosts)
    try:
        print("site.yml with packages present (targets on 3 nodes: first run 60 s, unchanged 20 s)")
        small = measure(lab, 3)
        if nodes:
            for which, few, many in zip(("first run", "unchanged"), small, measure(lab, nodes), strict=True):
                print(f"per host, {which}: {few:.2f} s, then {many:.2f} s: ratio {many / few:.2f} (target 1 at most)")
    finally:
        lab.up() if was_up else lab.down()


if __name__ == "__main__":
    main()
