"""Slurm in the lab, as its users and its admin see it."""

import re
import secrets
import time

from tests.lab.checkpoints.jobs import PROGRAMS, YIELDING
from tests.lab.harness.cluster import Cluster
from tests.waiting import wait_for

# Slurm is told of more CPUs than the machine has.
UNBOUND = "PRTE_MCA_hwloc_default_binding_policy=none PMIX_MCA_mca_base_suppress_deprecated_warning=1"
# The token lives only in memory, so the lines agree only if the very process goes on.
COUNTER = """\
token=$RANDOM$RANDOM
for stage in 1 2 3; do
    echo "$stage $token" | tee -a stages
    until test -e ../gate-$0-$stage; do sleep 0.1; done
done
exit 7
"""
# Each RUN is a `nodemend run`, or nothing.
STREAMS = """\
printf 'a\\nb\\nc\\n' > input
ulimit -S -n 777
{ read -r _; RUN sh -c 'cat; ulimit -n; echo oops >&2; exit 3' 2> mine; } < input; echo $? $(cat mine)
seq 300000 | RUN md5sum
cat input | while read -r line; do RUN echo $line; test $line = a || break; done
RUN sh -c 'echo 1; echo 2 >&2; cat; kill -KILL $$' <<< 3 2>&1 | cat; echo ${PIPESTATUS[0]}
RUN sh -c 'while echo y; do sleep 0.01; done' | head -1; echo ${PIPESTATUS[0]}
"""


def install_slurm(lab, **variables):
    """What `make lab-slurm` does to hosts that are up."""
    for playbook in ("extensions/molecule/slurm/prepare.yml", "nodemend.hpc.site"):
        lab.playbook(playbook, "--extra-vars=@tests/lab/slurm-cluster.yml", variables=variables)
    slurm = Slurm(lab)
    for node in lab.nodes:
        slurm.wait_until_back(node)
    return slurm


class Slurm:
    def __init__(self, lab, login="head"):
        self.lab, self.login = lab, login

    def sbatch(self, script, *options, cwd=None):
        text = f"#!/bin/bash\n{script}\n"
        return self.lab.on(
            self.login, "sbatch", "--parsable", *options, input=text, user="alice", cwd=cwd
        ).stdout.strip()

    def scontrol(self, *arguments):
        return self.lab.on(self.login, "scontrol", *arguments).stdout

    def job(self, job, fields="%T"):
        return self.lab.on(self.login, "squeue", "-h", "--states=all", f"--jobs={job}", "-o", fields).stdout.strip()

    def node(self, name):
        # Asked about one node only, the controller answers with stale allocations.
        lines = self.lab.on(self.login, "sinfo", "-h", "-N", "-o", "%N %T %E").stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines)[name]

    def restarts(self, job):
        return int(re.search(r"Restarts=(\d+)", self.scontrol("show", "job", job))[1])

    def wait_for_job(self, job, state, timeout=60):
        def reached():
            assert self.job(job) == state, self.job(job, "%T %r")
            return True

        wait_for(reached, f"Slurm's job {job} to be {state}", timeout, every=0.2)

    def wait_for_node(self, name, start):
        def reached():
            seen = self.node(name)
            assert seen[: len(start)] == start, seen
            return seen

        return wait_for(reached, f"{name} to be {start} in Slurm", every=0.2)

    def wait_until_back(self, name):
        """Until both the server and Slurm would give the node a job."""
        Cluster(self.lab, self.login).wait_for_node(name, "ready", timeout=300)
        wait_for(
            lambda: self.node(name).split()[0] in ("idle", "mixed", "allocated"), f"{name} in Slurm", 120, every=0.5
        )

    def release(self, job):
        """Slurm makes a requeued job wait for two minutes. Started in the second of its end, it would fail."""
        self.wait_for_job(job, "PENDING")
        self.scontrol("update", f"JobId={job}", "StartTime=now+1")

    def move(self, job, node):
        """Have a job that is being requeued start again on that node."""
        self.wait_for_job(job, "PENDING")
        self.scontrol("update", f"JobId={job}", f"ReqNodeList={node}")
        self.release(job)


class Counter:
    """A batch job whose second step stops at three gates."""

    def __init__(self, slurm, name, *options, every="1h"):
        self.slurm, self.lab, self.name = slurm, slurm.lab, name
        self.lab.write("head", f"{name}/count", COUNTER, user="alice")
        script = (
            "nodemend run -- sh -c 'echo first | tee -a firsts'\n"
            f'nodemend run --checkpoint-every {every} -- bash -c "$(cat count)" {name}\n'
            "echo $? > status"
        )
        self.id = slurm.sbatch(script, "--output=out", "--error=errors", *options, cwd=f"/home/alice/{name}")

    def read(self, file):
        return self.lab.sh("head", f"cat {self.name}/{file} 2> /dev/null || true", user="alice")

    def wait_for_stage(self, stage):
        def printed():
            assert f"\n{stage} " in self.read("out"), self.read("errors")
            return True

        wait_for(printed, f"stage {stage}", every=0.2)
        return self.read("out").split()[-1]

    def open(self, *stages):
        self.lab.on("head", "touch", *(f"gate-{self.name}-{stage}" for stage in stages), user="alice")

    def expect_unbroken(self, token):
        self.slurm.wait_for_job(self.id, "COMPLETED")
        stages = "\n".join(f"{stage} {token}" for stage in (1, 2, 3))
        seen = [self.read(file) for file in ("out", "stages", "firsts", "status")]
        assert seen == [f"first\n{stages}", stages, "first", "7"]


class Script:
    """One of alice's batch jobs, in a new directory that holds the test programs. `GATE` names a file outside it."""

    def __init__(self, slurm, text, *options):
        self.slurm, self.lab = slurm, slurm.lab
        self.directory = f"/home/alice/{secrets.token_hex(4)}"
        for name in ("ring.py", "measure.py", "resumable.py"):
            self.lab.write(slurm.login, f"{self.directory}/{name}", (PROGRAMS / name).read_text(), user="alice")
        text = f"export {YIELDING} {UNBOUND}\n{text}".replace("GATE", f"{self.directory}.gate")
        self.id = slurm.sbatch(text, "--output=out", "--error=errors", *options, cwd=self.directory)

    def sh(self, script):
        return self.lab.sh(self.slurm.login, script, user="alice", cwd=self.directory)

    def read(self, file):
        """Less a warning that Open MPI prints at random, when its child is quicker than itself."""
        return self.sh(f"grep -sv 'plm:[rs]sh: Warning: setpgid' {file} || true")

    def open_gate(self):
        self.sh(f"touch {self.directory}.gate")

    def wait_for(self, text, file="out", timeout=120):
        def printed():
            assert text in self.read(file), self.said()
            return True

        wait_for(printed, f"{text!r} in {file}", timeout, every=0.3)

    def wait_for_end(self, state="COMPLETED", timeout=180):
        def ended():
            seen = self.slurm.job(self.id)
            assert seen not in ("PENDING", "RUNNING", "COMPLETING", "CONFIGURING"), self.said()
            return seen

        assert wait_for(ended, f"the end of Slurm's job {self.id}", timeout, every=0.3) == state, self.said()
        return self.read("out")

    def said(self):
        return f"{self.slurm.job(self.id, '%T %r %N')}\n{self.read('out')[-500:]}\n{self.read('errors')[-2000:]}"

    def nodes(self):
        """The batch host first."""
        return self.slurm.scontrol("show", "hostnames", self.slurm.job(self.id, "%N")).split()

    def inner(self):
        """The job of its latest `nodemend run`."""
        cluster = Cluster(self.lab, self.slurm.login)
        jobs = cluster.query("jobs", "--all", user="alice")
        return cluster.query("job", max(job["id"] for job in jobs if job.get("submit_directory") == self.directory))

    def checkpoint(self):
        Cluster(self.lab, self.slurm.login).nodemend("checkpoint", self.inner()["id"], user="alice")

    def time_rescue(self, node, timeout=120):
        """Kill the node, under a job of `measure.py tick`. Returns the seconds until the job computes again."""
        died = time.time()
        self.lab.kill(node)

        def computes():
            last = ["0", *self.read("out").split()][-1]
            assert last[0].isdigit() and float(last) > died, self.said()
            return float(last) - died

        return wait_for(computes, "the job to compute again", timeout, every=1)


def both_ways(slurm, text, *options, run=""):
    """The output and errors of a script whose RUN is nothing, and of one where it is `nodemend run`."""
    jobs = (Script(slurm, text.replace("RUN ", prefix), *options) for prefix in ("", f"nodemend run {run} -- "))
    return [(job.wait_for_end(), job.read("errors")) for job in jobs]
