"""Slurm in the lab, as its users and its admin see it."""

from tests.waiting import wait_for

# The token lives only in memory, so the lines agree only if the very process goes on.
COUNTER = """\
token=$RANDOM$RANDOM
for stage in 1 2 3; do
    echo "$stage $token" | tee -a stages
    until test -e ../gate-$0-$stage; do sleep 0.1; done
done
exit 7
"""


class Slurm:
    def __init__(self, lab):
        self.lab = lab

    def sbatch(self, script, *options, cwd=None):
        text = f"#!/bin/bash\n{script}\n"
        return self.lab.on("head", "sbatch", "--parsable", *options, input=text, user="alice", cwd=cwd).stdout.strip()

    def scontrol(self, *arguments):
        return self.lab.on("head", "scontrol", *arguments).stdout

    def job(self, job, fields="%T"):
        return self.lab.on("head", "squeue", "-h", "--states=all", f"--jobs={job}", "-o", fields).stdout.strip()

    def node(self, name):
        # Asked about one node only, the controller answers with stale allocations.
        lines = self.lab.on("head", "sinfo", "-h", "-N", "-o", "%N %T %E").stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines)[name]

    def wait_for_job(self, job, state):
        def reached():
            assert self.job(job) == state, self.job(job, "%T %r")
            return True

        wait_for(reached, f"Slurm's job {job} to be {state}", every=0.2)

    def wait_for_node(self, name, start):
        def reached():
            seen = self.node(name)
            assert seen[: len(start)] == start, seen
            return seen

        return wait_for(reached, f"{name} to be {start} in Slurm", every=0.2)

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
