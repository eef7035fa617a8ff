"""Each release of Debian, with its own Python, SQLite, systemd, Open MPI and Slurm. Each test builds on the last."""

import pytest

from tests.lab.builds.helpers import changes
from tests.lab.harness.cluster import Cluster
from tests.lab.harness.platforms import BOOKWORM, OLDEST, PLATFORMS
from tests.lab.platforms import story
from tests.lab.slurm_site import Script, install_slurm
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
# Before 23.11 Slurm has no way to do without a cgroup plugin, and before 24.11 it takes only one prolog.
# Left to itself, 22.05 refuses a kernel with both versions of cgroups.
OLD_CGROUPS = {OLDEST: [], BOOKWORM: ["CgroupPlugin=cgroup/v1"]}
OLD_LINES = ["Epilog=/etc/slurm/epilog.d/*.sh"]


@pytest.fixture(scope="module", params=PLATFORMS)
def site(request, lab_machine, tmp_path_factory):
    platform = PLATFORMS[request.param]
    variables = story.criu_source(tmp_path_factory.mktemp("builds"), platform)
    lab_machine.up(runs={"all": platform})
    for node in lab_machine.nodes:
        # Debian testing's package keeps Open MPI to loopback, under any scheduler.
        lab_machine.sh(node, "sed -i /^btl_tcp_if_include=lo$/d /etc/openmpi/openmpi-mca-params.conf")
    # With the engine named, a node without it fails the run.
    variables["nodemend_checkpoints"] = {"engine": "criu"}
    lab_machine.playbook("nodemend.hpc.site", variables=variables)
    story.all_are_ready(Cluster(lab_machine), lab_machine.nodes)
    return lab_machine, platform, variables


@pytest.fixture(scope="module")
def cluster(site):
    return Cluster(site[0])


@pytest.fixture(scope="module")
def slurm(site):
    lab, platform, variables = site
    if platform in OLD_CGROUPS:
        variables = {**variables, "site_slurm_cgroups": OLD_CGROUPS[platform], "site_slurm_lines": OLD_LINES}
    return install_slurm(lab, **variables)


def test_criu_is_built_at_most_once_and_a_second_run_changes_nothing(site):
    lab, platform, variables = site
    built = [lab.ok(node, "readlink /usr/local/sbin/criu") for node in lab.nodes]
    assert built == [platform in (OLDEST, BOOKWORM)] * 3
    assert sum(lab.ok(node, "command -v protoc") for node in lab.nodes) <= 1
    assert changes(lab.playbook("nodemend.hpc.site", variables=variables).stdout) == 0


def test_a_job_leaks(cluster):
    story.a_job_leaks(cluster, "n1")


def test_a_gate_and_a_repair(cluster):
    story.a_lost_share_is_gated_and_repaired(cluster, "n2")


def test_a_rescue(cluster):
    story.an_mpi_job_is_rescued(cluster)


def test_slurm_drains_and_resumes(cluster, slurm):
    story.a_lost_share_is_gated_and_repaired(cluster, "n3", lambda: slurm.wait_for_node("n3", "drained nodemend: "))
    slurm.wait_for_node("n3", "idle ")


def test_slurms_epilog_ends_a_leaked_daemon(cluster, slurm):
    daemon = "(setsid sh -c 'echo $$; exec sleep 600' &); until test -s out; do sleep 0.1; done"
    pid = Script(slurm, daemon, "--nodelist=n1").wait_for_end()
    wait_for(lambda: any(f"PID {pid}" in event["message"] for event in cluster.query("events", "--kind=cleaned")))
    assert not slurm.lab.ok("n1", f"kill -0 {pid}")


def test_a_rescue_under_slurm(slurm):
    shape = "--nodes=2", "--ntasks-per-node=2"
    unbroken = Script(slurm, "nodemend run -- mpirun python3 ring.py 40", *shape).wait_for_end()
    assert unbroken.endswith("from 4 ranks")
    job = Script(slurm, "nodemend run -- mpirun python3 ring.py 40 GATE", *shape)
    job.wait_for("step 20")
    job.checkpoint()
    slurm.lab.kill(job.nodes()[1])
    wait_for(lambda: job.inner()["attempts"] == 2, "the restore", 90, every=0.5)
    job.open_gate()
    assert (job.wait_for_end(), slurm.restarts(job.id)) == (unbroken, 1)
