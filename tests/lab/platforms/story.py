"""The main story, in parts that each platform is put through."""

import os

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.harness import image, platforms, repository
from tests.lab.repair_site import latest_repair, wait_for_repair
from tests.waiting import wait_for

CRIU_TOOLS = (
    "pkg-config protobuf-compiler protobuf-c-compiler libprotobuf-dev libprotobuf-c-dev libnl-3-dev libnet1-dev "
    "libcap-dev uuid-dev libnftables-dev libselinux1-dev perl"
)


def criu_source(cache, *on):
    """The variables for a build from Debian's source package. NODEMEND_TEST_BUILDS names a cache to keep."""
    for platform in {platforms.OLDEST, platforms.BOOKWORM}.intersection(on):
        image.build(platform)
        repository.fetch(CRIU_TOOLS.split(), platform)
    return {
        "criu_tarball": str(repository.source("criu", platforms.TESTING)),
        "source_build_cache": os.environ.get("NODEMEND_TEST_BUILDS", str(cache)),
    }


def a_job_leaks(cluster, node, scratch="/scratch/nodemend"):
    script = "echo > $TMPDIR/litter; setsid sleep 7001 & id -un"
    job = cluster.submit("--nodelist", node, "--", "sh", "-c", script)
    cluster.wait_for_job(job, "completed", timeout=300)
    assert cluster.nodemend("logs", job).stdout == "alice\n"
    assert not cluster.machine.ok(node, f"pgrep -xf 'sleep 7001' || find {scratch} -name litter | grep .")
    assert any("1 process (" in event["message"] for event in cluster.query("events", "--job", job))


def a_lost_share_is_gated_and_repaired(cluster, node, gated=lambda: None):
    before = latest_repair(cluster)
    cluster.nodemend("repairs", "pause")
    cluster.machine.sh(node, "umount /shared")
    assert "/shared" in cluster.wait_for_node(node, "gated")["reason"]
    gated()
    cluster.nodemend("repairs", "resume")
    wait_for_repair(cluster, node, "remount", after=before)
    cluster.wait_for_node(node, "ready")
    assert cluster.machine.ok(node, "mountpoint /shared")


def an_mpi_job_is_rescued(cluster):
    """Two ranks share a node, and so memory. The oracle is a plain run."""
    lab, shape = cluster.machine, (*TWO_NODES, "--tasks-per-node=2")
    plain = Job(cluster, *shape, "--", "mpirun", "python3", "ring.py", 40)
    plain.wait_for_end(timeout=60)
    assert plain.output().endswith("from 4 ranks\n")
    job = Job(cluster, *shape, "--checkpointable", "--", "mpirun", "python3", "ring.py", 40, "GATES/open")
    victim = job.wait_for_output("step 20")["nodes"][1]
    job.checkpoint()
    lab.kill(victim)
    assert victim not in job.wait_for_restore()["nodes"]
    job.open_gates("open")
    assert job.wait_for_end(timeout=60)["attempts"] == 2
    lab.start(victim)
    cluster.wait_for_node(victim, "ready")
    seen = [(each.output(), each.sh("cat result"), each.events("cleaned")) for each in (job, plain)]
    assert seen[0] == seen[1], seen


def all_are_ready(cluster, nodes):
    wait_for(lambda: {each["name"] for each in cluster.query("nodes") if each["state"] == "ready"} == set(nodes))
