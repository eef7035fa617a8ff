"""Scripts that write outside their directory leave the same under Slurm alone, under `nodemend run`, and rescued."""

import pytest

from tests.lab import slurm_site
from tests.lab.checkpoints.jobs import YIELDING
from tests.lab.checkpoints.three_ways import (
    PARTNER,
    PROJECT_FILES,
    SPARE,
    VICTIM,
    WAYS,
    Outcome,
    Run,
    expect_alike,
    install_scripts,
)
from tests.lab.test_scripts_that_write_outside import SCRIPTS as OF_THE_QUEUE
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
SCRIPTS = [PROJECT_FILES, *(script for script in OF_THE_QUEUE if script.name != "snakemake.sh")]


class Batch(slurm_site.Script, Run):
    """One script, one way, as a job of Slurm's. Its output file lies in its directory."""

    def __init__(self, cluster, script, way):
        self.slurm, self.lab, self.way = slurm_site.Slurm(cluster.machine), cluster.machine, way
        Run.__init__(self, cluster, script, way)

    def submit(self, way, options):
        run = f"nodemend run {' '.join(options)} --" if options else ""
        exports = f"export {YIELDING} {slurm_site.UNBOUND} OUTSIDE={self.outside} GATE={self.gates}/gate"
        shape = f"--nodes={self.script.nodes}", f"--ntasks-per-node={self.script.slots}"
        elsewhere = [f"--exclude={VICTIM}"] * (way != "killed")
        files = "--output=out", f"--error={self.gates}/errors"
        return self.slurm.sbatch(
            f"{exports}\n{run} ./{self.script.name}", *shape, *elsewhere, *files, cwd=self.directory
        )

    def outcome(self):
        output = self.wait_for_end().replace(self.token, "RUN")
        inner = self.inner() if self.way != "plain" else {}
        restores = ["requeued"] * self.slurm.restarts(self.id)
        return Outcome(self.slurm.job(self.id), f"{output}\n", self.files(), inner, restores)


@pytest.fixture(scope="module")
def slurm(lab):
    return slurm_site.install_slurm(lab)


@pytest.fixture(scope="module")
def outcomes(lab, cluster, slurm):
    lab.fetch("python3-h5py")
    lab.each(lambda node: lab.install(node, "python3-h5py"), lab.nodes)
    install_scripts(lab)
    doomed = []
    for drained, nodes in ((SPARE, 2), (PARTNER, 1)):
        slurm.scontrol("update", f"NodeName={drained}", "State=DRAIN", "Reason=to place jobs")
        doomed += [Batch(cluster, script, "killed") for script in SCRIPTS if script.nodes == nodes]
        for run in doomed:
            run.wait_for("at saved")
    for run in doomed:
        run.checkpoint()
        run.open_gates("saved")
    for run in doomed:
        run.wait_for("at lost")
    slurm.scontrol("update", f"NodeName={PARTNER},{SPARE}", "State=RESUME")
    lab.kill(VICTIM)
    for run in doomed:
        wait_for(lambda run=run: slurm.restarts(run.id), "the requeue", 120, every=0.5)
        run.open_gates("lost")
    ways = [{"killed": run, **{way: Batch(cluster, run.script, way) for way in WAYS[:2]}} for run in doomed]
    return {each["killed"].script: {way: run.outcome() for way, run in each.items()} for each in ways}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_three_ways_are_alike(outcomes, script):
    expect_alike(outcomes[script])


def test_a_file_that_another_writer_changed_fails_the_script_and_both_versions_stay(slurm):
    wait = "echo up; until test -e GATE; do sleep 0.1; done"
    job = slurm_site.Script(slurm, f"nodemend run -- sh -c 'echo job > /shared/both; {wait}'")
    job.wait_for("up")
    job.sh("echo other > /shared/both")
    job.open_gate()
    job.wait_for_end("FAILED")
    assert (beside := f"/shared/both.job-{job.inner()['id']}") in job.read("errors")
    assert job.sh(f"cat /shared/both {beside}") == "other\njob"


def test_a_write_that_was_refused_on_two_nodes_fails_the_script(slurm):
    job = slurm_site.Script(slurm, "nodemend run -- sh -c 'echo x > /shared/refused; true' 2> errors", "--nodes=2")
    job.wait_for_end("FAILED")
    assert "could not write to /shared/refused; name its directory with --shared" in job.read("errors")
