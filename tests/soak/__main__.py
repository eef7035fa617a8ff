"""`make soak`: long runs, each added to the totals in .soak/runs.jsonl. It needs root."""

import argparse
import itertools
import json
import math
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from tests.lab.checkpoints.jobs import provisioned_cluster
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.unit.server import machine

from . import cycles, mishaps, random_faults, takeovers
from .careless import run as careless

RUNS = Path(__file__).parents[2] / ".soak" / "runs.jsonl"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, metavar="N", help="of the server's state machine")
    parser.add_argument("--faults", type=int, default=1000, metavar="N", help="random faults under a stream of jobs")
    parser.add_argument("--careless", type=int, default=3, metavar="N", help="runs of 2 minutes with a careless user")
    parser.add_argument("--no-vm", action="store_true", help="leave out that user's memory and processes")
    parser.add_argument("--cycles", type=int, default=10_000, metavar="N", help="saves and restores of an MPI job")
    parser.add_argument("--rollbacks", type=int, default=1000, metavar="N", help="those of a job that changes files")
    parser.add_argument("--mishaps", type=int, default=200, metavar="N", help="faults in mid-save or mid-restore")
    parser.add_argument("--takeovers", type=int, default=100, metavar="N", help="of a killed, frozen or cut off leader")
    parser.add_argument("--minutes", type=float, default=math.inf, help="begin no cycle or rollback after this long")
    parser.add_argument("--reuse-lab", action="store_true", help="use the lab as it is, and do not make it afresh")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    args = parser.parse_args()
    if os.geteuid():
        parser.error("it needs root, for its namespaces and mounts")
    print(f"seed {args.seed}", flush=True)
    clean = record(run_machine, args.seed, args.steps) if args.steps else True
    if args.faults:
        clean &= record(random_faults.run_apart, args.seed, args.faults)
    for _ in range(args.careless):
        clean &= record(careless.run_apart, args.seed, careless.FULL_RUN)
    if args.careless and not args.no_vm:
        clean &= record(run_in_vm, args.seed)
    if args.mishaps or args.cycles or args.rollbacks:
        cluster = Cluster(Lab()) if args.reuse_lab else provisioned_cluster()
        if args.mishaps:
            clean &= record(mishaps.run_in_lab, args.seed, args.mishaps, cluster)
        if args.cycles or args.rollbacks:
            wanted = {"MPI cycles": args.cycles, "rollbacks": args.rollbacks}
            clean &= record(cycles.run_in_lab, args.seed, wanted, args.minutes * 60, cluster)
    if args.takeovers:
        clean &= record(takeovers.run_in_lab, args.seed, args.takeovers)
    show_totals()
    return 0 if clean else 1


def run_machine(root, seed, steps):
    """In batches, since Hypothesis remembers each example of one."""
    violations, batches = [], itertools.count(seed * 1000)
    try:
        while machine.Machine.steps < steps:
            machine.run(50, batch := next(batches))
    except Exception as error:
        violations.append(f"machine.run(50, {batch}): {''.join(traceback.format_exception(error))}")
    return {"counts": {"steps": machine.Machine.steps, "restarts": machine.Machine.restarts}, "violations": violations}


def run_in_vm(root, seed):
    """Jobs that eat all memory or processes, which only the virtual machine's own kernel may meet."""
    tests = ["tests/lab/test_job_limits_vm.py", "-k", "under_pressure or without_end"]
    with open(root / "pytest.log", "w") as log:
        # Under CI a skip fails.
        environment, checkout = {**os.environ, "CI": "1"}, Path(__file__).parents[2]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *tests], cwd=checkout, env=environment, stdout=log, check=False
        )
    return {"counts": {"runs in the virtual machine": 1}, "violations": [f"{tests[0]} failed"] * bool(done.returncode)}


def record(experiment, seed, *arguments):
    """Run an experiment, and keep its logs if it found anything."""
    root, began = Path(tempfile.mkdtemp(prefix="nodemend-soak-")), time.monotonic()
    verdict = experiment(root, seed, *arguments)
    RUNS.parent.mkdir(exist_ok=True)
    with open(RUNS, "a") as runs:
        print(json.dumps({"seed": seed, "seconds": round(time.monotonic() - began), **verdict}), file=runs)
    for name, seconds in verdict.get("figures", {}).items():
        print(f"{name}: {' and '.join(f'{each:.3f} s' for each in seconds)}")
    for failure, count in Counter(verdict.get("failures", ())).items():
        print(f"{count} x {failure}")
    if not verdict["violations"]:
        shutil.rmtree(root)
        return True
    print(*verdict["violations"], f"The logs and the history are in {root}", sep="\n")
    return False


def show_totals():
    runs = list(map(json.loads, RUNS.read_text().splitlines())) if RUNS.exists() else []
    totals = sum((Counter(run["counts"]) for run in runs), Counter())
    print(f"All {len(runs)} runs in {RUNS}, {sum(run['seconds'] for run in runs) / 60:.0f} minutes:")
    for name, count in [*sorted(totals.items()), ("violations", sum(len(run["violations"]) for run in runs))]:
        print(f"{count:>9,}  {name}")


if __name__ == "__main__":
    sys.exit(main())
