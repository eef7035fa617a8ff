"""What only the blcr engine has to get right, against doubles of BLCR and Open MPI 1.6."""

import re

import pytest

from tests.lab.builds.engines import MPIRUN, OPEN_MPI, PROGRAM, STEERING, WAYS, Phases, use_engine
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
TOO_SLOW = "did not (end|finish the step freeze) within"
"""The node's words or the server's, whichever gives up first."""


@pytest.fixture(scope="module", autouse=True)
def engine(lab, cluster):
    lab.sh("head", "echo 'checkpoints: {timeout: 5s}' >> /etc/nodemend/server.yml; systemctl restart nodemend-server")
    use_engine(lab, cluster, "blcr")


def script(text):
    return "--checkpointable", "--nodes=2", "--", "sh", "-c", text


def states(lab, job):
    return {state for node in job.show()["nodes"] for state in lab.sh(node, "ps -o state= -C phases.py").split()}


def steer(lab, command):
    for node in lab.nodes:
        lab.sh(node, command, cwd=STEERING)


def test_preparing_a_node_loads_the_modules_in_order(lab, cluster):
    steer(lab, "rm -f loaded")
    job = Phases(cluster, "--checkpointable", *WAYS["blcr"])
    for node in job.expect_unbroken_run()["nodes"]:
        assert lab.sh(node, f"cat {STEERING}/loaded").split()[:2] == ["blcr_imports", "blcr"]
    assert not job.events("cleaned")


@pytest.mark.parametrize(("option", "forwards"), [("", True), ("-mca orte_forward_job_control 0", False)])
def test_ranks_stay_stopped_without_forward_job_control(lab, cluster, option, forwards):
    """The steps of the engine, by hand. It sets the parameter, and wakes the ranks of a job that unsets it."""
    job = Phases(cluster, *script(f"{MPIRUN} {option} {PROGRAM} GATES"))
    first = job.show()["nodes"][0]
    mpirun = lab.sh(first, "pgrep -x mpirun")
    lab.sh(first, f"nsenter --mount --target {mpirun} {OPEN_MPI}/ompi-checkpoint --stop {mpirun}")
    assert states(lab, job) == {"T"}
    lab.sh(first, f"kill -CONT {mpirun}")
    if forwards:
        wait_for(lambda: "T" not in states(lab, job), "the ranks to go on")
    else:
        lab.sh(first, "sleep 2")
        assert states(lab, job) == {"T"}
    job.checkpoint()
    job.expect_unbroken_run()


@pytest.mark.parametrize("way", ["blcr", "blcr-mpi"])
@pytest.mark.parametrize(("trouble", "named"), [("fail", "checkpoint failed:"), ("hang", TOO_SLOW)])
def test_a_failed_checkpoint_leaves_the_job_running(lab, cluster, way, trouble, named):
    """The tool that hung stops the job only afterwards, when the checkpoint has long been given up."""
    job = Phases(cluster, "--checkpointable", *WAYS[way])
    steer(lab, f"touch {trouble}")
    said = job.nodemend("checkpoint", check=False).stderr
    steer(lab, f"rm -f {trouble}")
    wait_for(lambda: not any(lab.ok(node, "pgrep _checkpoint || pgrep ompi-") for node in lab.nodes), "the tool to end")
    assert re.search(named, said)
    assert job.do_phase(1)["checkpoints"] == []
    job.checkpoint()
    job.expect_unbroken_run()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{OPEN_MPI}/mpirun {PROGRAM} GATES; true", "end it with `exec mpirun"),
        (f"{MPIRUN} {PROGRAM} GATES < /etc/hostname", "cannot save mpirun's standard input"),
    ],
)
def test_a_job_that_would_restart_wrongly_learns_why_at_its_first_checkpoint(cluster, text, named):
    job = Phases(cluster, *script(text))
    assert named in job.nodemend("checkpoint", check=False).stderr
    job.expect_unbroken_run()


def test_a_restart_writes_where_mpirun_did(cluster):
    job = Phases(cluster, *script(f"{MPIRUN} {PROGRAM} GATES > log"))
    job.checkpoint()
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.open_gates(1, 2)
    job.go_on_as_new_job()
    job.wait_for_end()
    assert sorted(job.sh("cat log").splitlines()) == [f"rank {r} phase {p}" for r in range(2) for p in range(3)]
