"""A job of Slurm's has to leave its node: it is preempted, the node falls sick, or the node does not suit it."""

import pytest

from tests.lab.repair_site import wait_for_repair
from tests.lab.slurm_site import Counter, Slurm
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
PREEMPTION = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=cancelled Nodes=n[1-2] PreemptMode=CANCEL",
    "PartitionName=urgent Nodes=n[1-2] PriorityTier=2 PreemptMode=OFF",
]


@pytest.fixture(scope="module")
def slurm(lab):
    lab.playbook("extensions/molecule/slurm/prepare.yml", variables={"site_slurm_lines": PREEMPTION})
    policy = {"enable": ["reboot"], "ladders": {"wedged": ["reboot"]}, "cooldown": 0}
    lab.playbook(
        "nodemend.hpc.site", "-i", "tests/lab/slurm-inventory.yml", variables={"nodemend_repair_policy": policy}
    )
    return Slurm(lab)


@pytest.mark.parametrize("partition", ["main", "cancelled"])
def test_a_preempted_job_loses_no_work(slurm, partition):
    job = Counter(slurm, f"preempted-{partition}", "--nodelist=n1", f"--partition={partition}")
    token = job.wait_for_stage(1)
    urgent = slurm.sbatch("true", "--partition=urgent", "--nodelist=n1", "--nodes=1", "--ntasks=4")
    slurm.wait_for_job(urgent, "COMPLETED")
    slurm.release(job.id)
    job.open(1, 2, 3)
    job.expect_unbroken(token)


def test_a_job_leaves_a_sick_node(lab, cluster, slurm):
    job = Counter(slurm, "sickened", "--nodelist=n1")
    token = job.wait_for_stage(1)
    lab.write("n1", "/etc/nodemend/checks.d/fan", "#!/bin/sh\necho it has stopped; exit 2\n", mode="755")
    slurm.move(job.id, "n2")
    job.open(1, 2, 3)
    job.expect_unbroken(token)
    lab.on("n1", "rm", "/etc/nodemend/checks.d/fan")
    slurm.wait_for_node("n1", "idle ")


def test_a_job_is_migrated_by_an_operator(cluster, slurm):
    job = Counter(slurm, "migrated", "--nodelist=n1")
    token = job.wait_for_stage(1)
    cluster.nodemend("drain", "n1", "--reason", "new fans", "--migrate")
    slurm.move(job.id, "n2")
    job.open(1, 2, 3)
    job.expect_unbroken(token)
    cluster.nodemend("resume", "n1")
    slurm.wait_for_node("n1", "idle ")


def test_a_job_shuns_a_node_whose_programs_differ(lab, slurm):
    slurm.scontrol("update", "NodeName=n2", "State=DRAIN", "Reason=to place the job")
    job = Counter(slurm, "choosy")
    token = job.wait_for_stage(1)
    lab.sh("n2", "cp -a /bin/bash /bin/bash.old; { cat /bin/bash; echo; } > /bin/new; chmod 755 /bin/new")
    lab.on("n2", "mv", "/bin/new", "/bin/bash")
    slurm.scontrol("update", "NodeName=n1", "State=DRAIN", "Reason=to move the job")
    slurm.scontrol("update", "NodeName=n2", "State=RESUME")
    slurm.scontrol("requeue", job.id)
    slurm.release(job.id)
    wait_for(lambda: slurm.job(job.id, "%x") == "n2", "n2 to be excluded", timeout=120, every=1)
    lab.on("n2", "mv", "/bin/bash.old", "/bin/bash")
    slurm.scontrol("update", "NodeName=n1", "State=RESUME")
    slurm.release(job.id)
    job.open(1, 2, 3)
    job.expect_unbroken(token)


def test_a_reboot_waits_for_slurms_job(lab, cluster, slurm):
    job = slurm.sbatch("touch up; until test -e end; do sleep 0.1; done", "--nodelist=n2")
    wait_for(lambda: lab.ok("head", "test -e up", user="alice"))
    boot = cluster.query("node", "n2")["boot_id"]
    lab.write("n2", "/etc/nodemend/checks.d/wedged", "#!/bin/sh\ntest ! -e /run/wedged || exit 2\n", mode="755")
    lab.on("n2", "touch", "/run/wedged")
    wait_for(lambda: "reboot waits for 1 running job" in cluster.nodemend("repairs", "open").stdout, "it to say why")
    assert cluster.query("repairs", "--node", "n2") == []
    lab.on("head", "touch", "end", user="alice")
    slurm.wait_for_job(job, "COMPLETED")
    wait_for_repair(cluster, "n2", "reboot")
    assert cluster.query("node", "n2")["boot_id"] != boot
