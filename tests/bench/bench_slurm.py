"""The built-in queue beside tuned Slurm and HyperQueue, in the lab; then what the hooks add to Slurm's jobs.

Nodemend runs as site.yml leaves it: with TLS, durable commits, checks, cgroups and cleanup. Slurm runs without
accounting, cgroups, prolog or epilog.
"""

import json
import sys
from pathlib import Path

from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.lab.harness.roots import LIVE
from tests.lab.harness.system import run

WIDE = {"site_slurm_hosts": "all", "site_slurm_lines": ["NodeName=n3 CPUs=64", "PartitionName=wide Nodes=n3"]}


def race(lab, *arguments, host="head", user="alice"):
    driver = Path(__file__).with_name("slurm_race.py").read_text()
    return json.loads(lab.on(host, "/opt/nodemend/current/bin/python", "-", *arguments, input=driver, user=user).stdout)


def provision(lab, *arguments, **variables):
    lab.playbook("nodemend.hpc.site", *arguments, variables=variables)
    for node in lab.nodes:
        Cluster(lab).wait_for_node(node, "ready")


def compare(lab):
    lab.playbook("extensions/molecule/slurm/prepare.yml", variables=WIDE)
    provision(lab, nodemend_slots="{{ 64 if inventory_hostname == 'n3' else 4 }}")
    run(sys.executable, "-m", "pip", "install", "--target", LIVE / "shared/peer", "hyperqueue==0.27.*")
    delays = race(lab, "latency")
    print(
        f"submit to the job's first instruction: {delays['submit'] * 1000:.0f} ms, "
        f"sbatch {delays['sbatch'] * 1000:.0f} ms: {delays['submit'] / delays['sbatch']:.2f} of it (target 0.25)\n"
        f"API call to the job's first instruction: {delays['api'] * 1000:.1f} ms (target 15)"
    )
    for slots, *place in ((8, "main", "n[1-2]"), (64, "wide", "n3")):
        rates = race(lab, "throughput", slots, *place)
        print(
            f"short jobs on {slots} slots: {rates['nodemend']:.0f} jobs/s, Slurm {rates['slurm']:.1f}: "
            f"{rates['nodemend'] / rates['slurm']:.1f} times{' (target 10)' if slots == 8 else ''}"
        )
        peer = race(lab, "hyperqueue", "/shared/peer", slots)
        print(f"  HyperQueue {peer:.0f} jobs/s: {rates['nodemend'] / peer:.2f} of it (target 1)")


def main():
    lab = Lab()
    found = lab.hosts
    try:
        lab.up()
        compare(lab)
        provision(lab, "--limit=n1", nodemend_scheduler="slurm")
        for hook, took in race(lab, "hooks", host="n1", user="root").items():
            print(f"Slurm's {hook}: {took * 1000:.0f} ms (target 50)")
    finally:
        if not found:
            lab.down()


if __name__ == "__main__":
    main()
