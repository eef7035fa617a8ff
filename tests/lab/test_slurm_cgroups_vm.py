"""`nodemend run` under Slurm as real sites have it: with cgroups, limits and accounting, which the lab cannot have."""

import itertools
import re
import time

import pytest

from tests.lab.harness.cluster import Cluster
from tests.lab.slurm_site import Script, Slurm
from tests.waiting import wait_for

SITE = {
    "nodemend_scheduler": "slurm",
    "slurm_edit_conf": True,
    "site_slurm_hosts": "vm",
    "site_slurm_base": [
        "ProctrackType=proctrack/cgroup",
        "TaskPlugin=task/cgroup",
        "JobAcctGatherType=jobacct_gather/cgroup",
        "JobAcctGatherFrequency=2",
        "PrologFlags=RunInJob",
        "SelectTypeParameters=CR_CPU_Memory",
        "DefMemPerNode=400",
        "GresTypes=gpu",
        "NodeName=vm CPUs=2 RealMemory=3000 Gres=gpu:2",
        "PartitionName=main Nodes=vm Default=YES",
    ],
    "site_slurm_cgroups": [f"Constrain{what}=yes" for what in ("Cores", "RAMSpace", "SwapSpace", "Devices")],
}
# Two device nodes that anybody may open stand in for GPUs.
GPUS = """\
mknod -m 666 /dev/gpu0 c 1 7; mknod -m 666 /dev/gpu1 c 1 8
mkdir -p /etc/slurm; echo 'Name=gpu File=/dev/gpu[0-1]' > /etc/slurm/gres.conf
"""
LOOK = """\
cat > look <<'END'
for gpu in 0 1; do head -c 1 /dev/gpu$gpu > /dev/null 2>&1 && echo gpu; done
echo "$CUDA_VISIBLE_DEVICES $(nproc) $(grep -c /job_$SLURM_JOB_ID/ /proc/self/cgroup)"
END
"""
SPIN = "bash -c 'token=$RANDOM; until test -e GATE; do echo $token $EPOCHSECONDS; for _ in {1..3000}; do :; done; done'"
PATIENCE = 600


@pytest.fixture(scope="module")
def slurm(vm):
    vm.sh("vm", GPUS)
    vm.playbook("extensions/molecule/slurm/prepare.yml", variables=SITE)
    vm.playbook("nodemend.hpc.site", "-i", "tests/lab/vm-storage-inventory.yml", variables=SITE)
    slurm = Slurm(vm, "vm")
    slurm.wait_until_back("vm")
    return slurm


def test_a_job_that_passes_its_memory_is_killed(slurm):
    hold = "nodemend run -- python3 -c 'print(len(b\"x\" * ({} << 20)) >> 20)'; echo $?"
    job = Script(slurm, f"{hold.format(50)}; {hold.format(500)}", "--mem=200M")
    job.wait_for("\n137", timeout=PATIENCE)
    assert job.read("out") == "50\n0\n137"
    assert "oom" in job.read("errors").lower()


def test_sstat_suspend_and_requeue_reach_the_job_and_nothing_of_it_stays(vm, slurm):
    def cpu_seconds():
        shown = vm.sh("vm", f"sstat --noheader --parsable2 --format=AveCPU --jobs={job.id}.0")
        return sum(int(part) * 60**place for place, part in enumerate(re.findall(r"\d+", shown.split(".")[0])[::-1]))

    job = Script(slurm, f"nodemend run -- {SPIN}")
    job.wait_for(" ", timeout=PATIENCE)
    # The anchor's own polling would take minutes to add up to this.
    before = cpu_seconds()
    wait_for(lambda: cpu_seconds() >= before + 10, "sstat to count 10 s more", 45, every=2)

    slurm.scontrol("suspend", job.id)
    time.sleep(15)
    slurm.scontrol("resume", job.id)

    def longest_pause():
        seconds = [int(line.split()[1]) for line in job.read("out").split("\n")[:-1]]
        return max(after - before for before, after in itertools.pairwise(seconds))

    wait_for(lambda: longest_pause() >= 10, "the job to go on after a pause", every=1)
    token = job.read("out").split()[0]
    slurm.scontrol("requeue", job.id)
    slurm.wait_for_job(job.id, "PENDING", PATIENCE)
    assert not vm.ok("vm", "pgrep -u alice")
    slurm.release(job.id)
    wait_for(lambda: job.inner()["attempts"] == 2, "the restore", PATIENCE, every=2)
    job.open_gate()
    assert set(job.wait_for_end(timeout=PATIENCE).split()[::2]) == {token}
    wait_for(lambda: not vm.sh("vm", "find /sys/fs/cgroup -name 'job_*'"), "its cgroups to go", every=2)


def test_the_job_has_slurms_cpus_and_devices_and_no_others(slurm):
    commands = "sh look", "nodemend run -- sh look", "nodemend run --engine app -- srun sh look"
    job = Script(slurm, LOOK + "\n".join(commands), "--gres=gpu:1", "--cpus-per-task=1")
    assert job.wait_for_end(timeout=PATIENCE).split("\n") == ["gpu", "0 1 1"] * 3


def test_the_epilog_has_survived_its_own_cleanup(vm, slurm):
    assert Script(slurm, "echo done").wait_for_end(timeout=PATIENCE) == "done"
    assert slurm.node("vm") == "idle none"
    assert not Cluster(vm, "vm").query("events", "--kind", "cleaned")
