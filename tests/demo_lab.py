"""`make demo-lab`: an MPI job loses a node and finishes all the same. Each step is checked.

With `SCHEDULER=slurm`, real Slurm runs the job.
"""

import argparse
import sys
import time

from tests.demo import expect, say
from tests.lab.checkpoints.jobs import YIELDING, Job, provisioned_cluster
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.hosts import Lab
from tests.lab.harness.system import LabError, obstacle
from tests.lab.slurm_site import Script, install_slurm
from tests.waiting import wait_for

SIZE = ("--nodes", "2", "--tasks-per-node", "2")
PROGRAM = ("--", "mpirun", "python3", "ring.py", "200")
BY_HAND = """
The lab is still up. To try it by hand:

  tests/lab/lab on --user alice head bash
    cd {directory}
    {submission}
    nodemend jobs
  tests/lab/lab kill n1        # in another terminal; `tests/lab/lab start n1` boots it again
  make lab-down"""
SUBMISSIONS = {
    "builtin": "nodemend submit -N 2 --checkpoint-every 5s --export ALL,RING_PAUSE=0.1 -- mpirun python3 ring.py 600",
    "slurm": "RING_PAUSE=0.1 sbatch -N 2 --wrap 'nodemend run --checkpoint-every 5s -- mpirun python3 ring.py 600'",
}


def step(text):
    print(f"\n{text}", flush=True)


def show(cluster, *arguments):
    say(f"$ nodemend {' '.join(arguments)}\n{cluster.nodemend(*arguments, user='alice').stdout}")


def submit(cluster, pause, *options):
    say(f"$ nodemend submit {' '.join((*SIZE, *options, *PROGRAM))}")
    return Job(cluster, *SIZE, *options, "--export", f"ALL,{YIELDING},RING_PAUSE={pause}", *PROGRAM)


def last_line(job):
    return job.output().splitlines()[-1]


def tell_story():
    step("1. Boot a head and three nodes, and provision them with site.yml. This takes a minute or two")
    cluster = provisioned_cluster()
    show(cluster, "nodes")

    step("2. Run an MPI program undisturbed, to learn its right result. It knows nothing of checkpoints")
    unbroken = submit(cluster, 0)
    unbroken.wait_for_end()
    say(last_line(unbroken))

    step("3. Run it again, slowly, and have it checkpointed")
    job = submit(cluster, 0.1, "--checkpoint-every", "4s")
    seen = job.wait_for(lambda seen: len(seen["checkpoints"]) == 2, "it had two checkpoints")
    show(cluster, "job", job.id)

    victim = seen["nodes"][0]
    step(f"4. Pull the plug on {victim}, which runs mpirun and half of the ranks")
    say(f"the job had come to: {last_line(job)}")
    died = time.monotonic()
    cluster.machine.kill(victim)
    seen = job.wait_for_restore()
    expect(victim not in seen["nodes"], f"the job is still on {victim}")
    say(f"{time.monotonic() - died:.0f} s later, with no help: {job.events('job_restored')[0]}")
    show(cluster, "nodes")

    step("5. The job finishes, and its files come back to where it was submitted")
    job.wait_for_end()
    say(last_line(job))
    expect(job.output() == unbroken.output(), "its output differs from that of the undisturbed run")
    expect(job.sh("cat result") == unbroken.sh("cat result"), "its result file differs")
    say("its output and its result file are those of the undisturbed run")
    cluster.machine.start(victim)
    cluster.wait_for_node(victim, "ready")
    return job.directory


def sbatch(slurm, line):
    shape = "--nodes=2", "--ntasks-per-node=2"
    say(f"$ sbatch {' '.join(shape)} job.sh      # {line}")
    return Script(slurm, line, *shape)


def show_slurm(slurm, *command):
    say(f"$ {' '.join(command)}\n{slurm.lab.on('head', *command).stdout}")


def tell_story_under_slurm():
    step(
        "1. Boot a head and three nodes, install Slurm with its default timeouts, and run site.yml. This takes minutes"
    )
    if reason := obstacle():
        raise LabError(reason)
    lab, program = Lab(), " ".join(PROGRAM[1:])
    lab.up()
    slurm = install_slurm(lab)
    show_slurm(slurm, "sinfo")

    step("2. Run an MPI program undisturbed, to learn its right result. It knows nothing of checkpoints")
    unbroken = sbatch(slurm, program)
    say(unbroken.wait_for_end().splitlines()[-1])

    step("3. Run it again, slowly, with `nodemend run` before it")
    job = sbatch(slurm, f"RING_PAUSE=0.1 nodemend run --checkpoint-every 4s -- {program}")
    job.wait_for("step 10")
    wait_for(lambda: len(job.inner()["checkpoints"]) == 2, "two checkpoints", every=0.3)
    show_slurm(slurm, "squeue")

    victim = job.nodes()[0]
    step(f"4. Pull the plug on {victim}, which runs the script, mpirun and half of the ranks")
    say(f"the job had come to: {job.read('out').splitlines()[-1]}")
    died, asked = time.monotonic(), ("events", "--job", job.inner()["id"], "--kind", "job_restored")
    lab.kill(victim)
    restored = wait_for(lambda: Cluster(lab).query(*asked), "the restore", 120, every=0.5)
    expect(victim not in job.nodes(), f"the job is still on {victim}")
    say(f"{time.monotonic() - died:.0f} s later, with no help: {restored[0]['message']}")
    show_slurm(slurm, "sinfo", "--list-reasons", "--format=%N %E")

    step("5. The job finishes, and the node returns to Slurm once it is well")
    say(job.wait_for_end().splitlines()[-1])
    expect(job.read("out") == unbroken.read("out"), "its output differs from that of the undisturbed run")
    expect(job.read("result") == unbroken.read("result"), "its result file differs")
    say("its output and its result file are those of the undisturbed run")
    lab.start(victim)
    slurm.wait_until_back(victim)
    show_slurm(slurm, "sinfo")
    return job.directory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scheduler", nargs="?", choices=SUBMISSIONS, default="builtin")
    scheduler = parser.parse_args().scheduler
    try:
        directory = tell_story_under_slurm() if scheduler == "slurm" else tell_story()
    except (LabError, TimeoutError, RuntimeError, AssertionError) as error:
        return f"\nThe demo failed: {error}"
    except KeyboardInterrupt:
        return 130
    print(f"\nEvery step held.\n{BY_HAND.format(directory=directory, submission=SUBMISSIONS[scheduler])}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
