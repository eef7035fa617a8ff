"""MPICH finds a job's nodes as Open MPI does, and its jobs are restored."""

import pytest

from tests.lab.checkpoints.jobs import Job
from tests.lab.checkpoints.meddling import interrupt
from tests.soak.checked_job import PROGRAMS, CheckedJob

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def mpich(lab):
    lab.fetch("mpich", "libmpich-dev")
    lab.each(lambda node: lab.install(node, "mpich", "libmpich-dev"), lab.nodes)
    lab.write("n1", "relay_race.c", (PROGRAMS / "relay_race.c").read_text(), user="alice")
    lab.sh("n1", "mpicc.mpich -O2 -o relay_race relay_race.c", user="alice")


def test_a_plain_mpirun_uses_every_slot(cluster):
    job = Job(cluster, "--nodelist=n[1-2]", "--nodes=2", "--tasks-per-node=2", "--", "mpirun.mpich", "hostname")
    job.wait_for_end()
    assert sorted(job.output().split()) == ["n1", "n1", "n2", "n2"]


def test_a_job_goes_on_from_its_checkpoint(lab, cluster):
    command = ("mpirun.mpich", "/home/alice/relay_race", "GATES/stop")
    job = CheckedJob(cluster, "--nodes=2", "--tasks-per-node=2", "--checkpointable", "--", *command)
    job.wait_for_output("step 10")
    job.checkpoint()
    interrupt(lab, job)
    job.wait_for_restore()
    job.open_gates("stop")
    job.wait_for_end()
    assert list(job.differences()) == []
