"""A maintenance window passes over running jobs: Slurm's on n1 and n2, and the built-in queue's on n3."""

import pytest

from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.slurm_site import Counter, Slurm
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
TROUBLE = ("alert", "held", "storm", "repairs_paused", "repair_started")


@pytest.fixture(scope="module")
def slurm(lab):
    lab.playbook("extensions/molecule/slurm/prepare.yml")
    settings = {"nodemend_server_settings": {"heartbeat": {"interval": 1, "grace": 6}}}
    lab.playbook("nodemend.hpc.site", "-i", "tests/lab/slurm-inventory.yml", variables=settings)
    return Slurm(lab)


def trouble(cluster):
    return [event for event in cluster.query("events", "--limit=1000") if event["kind"] in TROUBLE]


def test_a_window_passes_over_both_schedulers_with_no_job_lost_and_no_alert(lab, cluster, slurm):
    ours, theirs = counter(cluster), Counter(slurm, "windowed", "--nodelist=n1", "--time=60")
    token = theirs.wait_for_stage(1)
    cluster.nodemend("drain", "n[1-3]", "--from", "+25s", "--until", "+70s", "--reason", "new switches")
    listing = wait_for(lambda: "Nodes=n[1-2] " in (said := slurm.scontrol("show", "reservation")) and said)
    assert (listing.count("ReservationName=nodemend-"), "MAINT" in listing) == (1, True)
    long, sbatched = cluster.submit("--time", "1h", "--", "true"), slurm.sbatch("true", "--time=60")
    cluster.submit("--wait", "--time", "5s", "--", "true")
    ours.wait_for_end("suspended")
    slurm.wait_for_job(theirs.id, "PENDING")
    assert {node["state"] for node in cluster.query("nodes")} == {"ready"}

    cluster.wait_for_node("n3", "drained")
    lab.each(lambda node: lab.sh(node, "umount /shared"), ["n1", "n2"])
    lab.kill("n3")
    cluster.wait_for_node("n3", "down")
    assert (cluster.query("job", long)["state"], slurm.job(sbatched)) == ("pending", "PENDING")
    assert not lab.ok("n1", "mountpoint /shared")
    lab.each(lambda node: lab.sh(node, "mount /shared"), ["n1", "n2"])
    lab.start("n3")

    cluster.wait_for_job(long, "completed")
    ours.wait_for_restore()
    expect_unbroken_count(ours)
    slurm.release(theirs.id)
    theirs.open(1, 2, 3)
    theirs.expect_unbroken(token)
    slurm.wait_for_job(sbatched, "COMPLETED")
    assert (trouble(cluster), cluster.query("report")["all_faults"]["count"]) == ([], 0)
    assert "nodemend-" not in slurm.scontrol("show", "reservation")


def test_an_admins_reservation_is_a_window_and_ours_can_be_called_off(lab, cluster, slurm):
    what = "ReservationName=bios Nodes=n2 StartTime=now Duration=60 Users=root Flags=MAINT"
    slurm.scontrol("create", "reservation", *what.split())
    assert "Slurm's reservation bios" in cluster.wait_for_node("n2", "drained")["reason"]
    cluster.nodemend("drain", "n[1-2]", "--from", "+1d", "--until", "+2d")
    wait_for(lambda: "Nodes=n[1-2] " in slurm.scontrol("show", "reservation"), "our reservation")
    cluster.nodemend("resume", "n2", "--windows")
    wait_for(lambda: "n[1-2]" not in (said := slurm.scontrol("show", "reservation")) and "Nodes=n1 " in said)
    slurm.scontrol("delete", "ReservationName=bios")
    cluster.wait_for_node("n2", "ready")
    assert trouble(cluster) == []
