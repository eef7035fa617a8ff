"""From a node's death until a two-node MPI job computes again, on `make lab-slurm`: under `nodemend run`, and plainly.

Slurm has its default timeouts, so the plain job, which starts from its beginning, takes seven to twelve minutes.
"""

import argparse

from tests.lab.harness.hosts import Lab
from tests.lab.slurm_site import Script, install_slurm

SHAPE = ("--nodes=2", "--ntasks-per-node=1", "--requeue")
COMMAND = "mpirun python3 measure.py tick"


def rescue(slurm, job, rank, timeout):
    node = job.nodes()[rank]
    delay = job.time_rescue(node, timeout)
    slurm.lab.start(node)
    return node, delay


def protected(slurm, runs):
    job = Script(slurm, f"nodemend run --checkpoint-every 1h -- {COMMAND}", *SHAPE)
    job.wait_for("computing")
    for run in range(runs):
        job.checkpoint()
        node, delay = rescue(slurm, job, run % 2, 120)
        print(f"nodemend run, {'the other node' if run % 2 else 'the batch host'} dies: {delay:.1f} s (target 15)")
        slurm.wait_until_back(node)
    slurm.lab.on("head", "scancel", job.id)
    job.wait_for_end("CANCELLED")


def plain(slurm):
    job = Script(slurm, COMMAND, *SHAPE)
    job.wait_for("computing")
    print(f"a plain --requeue job, the batch host dies: {rescue(slurm, job, 0, 900)[1]:.0f} s")
    slurm.lab.on("head", "scancel", job.id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4, help="how many nodes die under `nodemend run`")
    parser.add_argument("--no-plain", action="store_true", help="leave out the plain job")
    args, lab = parser.parse_args(), Lab()
    found = lab.hosts
    try:
        lab.up()
        slurm = install_slurm(lab)
        protected(slurm, args.runs)
        if not args.no_plain:
            plain(slurm)
    finally:
        if not found:
            lab.down()


if __name__ == "__main__":
    main()
