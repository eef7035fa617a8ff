"""Job storage in a plain directory. One ext4, which all hosts mount, stands in for the site's shared file system."""

import pytest

from tests.lab.builds.helpers import changes
from tests.lab.checkpoints.jobs import TWO_NODES, Job, counter, expect_unbroken_count
from tests.lab.checkpoints.meddling import interrupt
from tests.lab.harness.cluster import Cluster
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
ROOT = "/lustre/nodemend"
VARIABLES = {"storage_share": "directory", "storage_root": ROOT}


@pytest.fixture(scope="module")
def cluster(bare_lab):
    bare_lab.sh("head", "apt-get install --yes e2fsprogs; truncate --size=2G /shared/lustre.img")
    bare_lab.sh("head", "mkfs.ext4 -q /shared/lustre.img")
    for host in ("head", *bare_lab.nodes):
        # Mounts of one image share its loop device, and so the file system.
        bare_lab.sh(host, "mkdir /lustre; echo '/shared/lustre.img /lustre ext4 loop 0 0' >> /etc/fstab; mount /lustre")
    bare_lab.playbook("nodemend.hpc.site", variables=VARIABLES)
    cluster = Cluster(bare_lab)
    for node in bare_lab.nodes:
        cluster.wait_for_node(node, "ready")
    return cluster


def test_a_second_run_changes_nothing(cluster):
    assert changes(cluster.machine.playbook("nodemend.hpc.site", variables=VARIABLES).stdout) == 0


def test_what_needs_a_copy_is_refused(cluster):
    for options in (TWO_NODES, ("--input", "."), ("--shared", ".")):
        done = cluster.nodemend("submit", "--checkpointable", *options, "--", "true", user="alice", check=False)
        assert done.returncode and "needs job storage on BTRFS" in done.stderr


def test_the_tasks_of_an_array_bring_back_their_files(cluster):
    job = Job(
        cluster,
        "--checkpointable",
        "--array=1-3",
        "--",
        "sh",
        "-c",
        "echo $SLURM_ARRAY_TASK_ID > out-$$-$NODEMEND_JOB_ID",
    )
    for task in range(3):
        cluster.wait_for_job(int(job.id) + task, "completed")
    assert job.sh("sort out-*").split() == ["1", "2", "3"]


def test_a_restore_waits_while_the_storage_is_away(cluster):
    job = counter(cluster)
    job.checkpoint()
    cluster.machine.sh("head", f"mv {ROOT}/.nodemend-storage /lustre")
    interrupt(cluster.machine, job)
    job.wait_for(lambda seen: "lacks .nodemend-storage" in seen["reason"], "it said why it waits")
    cluster.machine.sh("head", f"mv /lustre/.nodemend-storage {ROOT}")
    job.wait_for_restore()
    expect_unbroken_count(job)


def test_a_job_survives_its_node_and_leaves_nothing(cluster):
    lab, job = cluster.machine, counter(cluster)
    first, _, third = (job.checkpoint() for _ in range(3))
    assert third["stored"] < first["stored"]
    assert not lab.ok("head", f"cat {ROOT}/{job.id}-*/attempt-1/output", user="bob")
    job.open_gates(400)
    lab.kill(job.wait_for_output("at 650")["nodes"][0])
    job.wait_for_restore()
    assert expect_unbroken_count(job)["attempts"] == 2
    assert lab.sh("head", "ls /srv/nodemend") == ""
    job.nodemend("purge")
    wait_for(lambda: not lab.ok("head", f"ls -d {ROOT}/{job.id}-*"), "its directory to go")
