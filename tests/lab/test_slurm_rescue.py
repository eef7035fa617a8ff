"""Jobs on several nodes of `make lab-slurm`, where Slurm has its default timeouts, lose a node."""

import time

import pytest

from tests.lab.repair_site import BMC_PORT, bmc_of, hang, wait_for_repair
from tests.lab.slurm_site import Script, install_slurm
from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
TWO = ("--nodes=2", "--ntasks-per-node=2")
RING = "python3 ring.py 40 GATE"
OUR_LINK = "nft 'add table ip cut; add chain ip cut out { type filter hook output priority 0; }"


@pytest.fixture(scope="module")
def slurm(lab):
    return install_slurm(lab)


@pytest.fixture(scope="module")
def unbroken(slurm):
    """What the program prints in a plain job."""
    job = Script(slurm, "mpirun python3 ring.py 40", *TWO)
    output = job.wait_for_end()
    assert output.endswith("from 4 ranks")
    return output


def ring(slurm, *options, launcher="mpirun", run=""):
    """A job that waits halfway, exchanging messages, and has a checkpoint from there."""
    job = Script(slurm, f"nodemend run --checkpoint-every 1h {run} -- {launcher} {RING} && touch after", *TWO, *options)
    job.wait_for("step 20")
    job.checkpoint()
    return job


def finish(job, unbroken, restores):
    job.open_gate()
    assert job.wait_for_end() == unbroken
    assert job.read("result") in unbroken.split()
    assert job.sh("ls after") == "after"
    assert (job.slurm.restarts(job.id), job.inner()["attempts"]) == (restores, restores + 1)


def wait_for_restore(job, count=1):
    def restored():
        seen = job.inner()
        assert (seen["attempts"], seen["state"]) == (count + 1, "running"), job.said()
        job.wait_for("step 20")
        return True

    wait_for(restored, "the restore", 120, every=0.5)


def revive(lab, slurm, node):
    lab.start(node)
    slurm.wait_until_back(node)


def cut_from_server(lab, node):
    lab.sh(node, f"{OUR_LINK}; add rule ip cut out tcp dport 7411 drop'")


@pytest.mark.parametrize(("rank", "launcher"), [(0, "mpirun"), (1, "srun")], ids=["the batch host", "the other"])
def test_an_mpi_job_survives_a_dead_node(lab, slurm, unbroken, rank, launcher):
    job = ring(slurm, launcher=launcher)
    victim = job.nodes()[rank]
    lab.kill(victim)
    wait_for_restore(job)
    assert victim not in job.nodes()
    assert "nodemend: silent" in slurm.wait_for_node(victim, "down")
    finish(job, unbroken, restores=1)
    assert not any(lab.ok(node, "pgrep -u alice") for node in lab.nodes if node != victim)
    revive(lab, slurm, victim)


def test_a_requeued_job_does_not_wait_for_a_dead_node_to_end_its_part(lab, slurm, unbroken):
    job = ring(slurm)
    lab.kill(victim := job.nodes()[1])
    slurm.scontrol("requeue", job.id)
    wait_for_restore(job)
    finish(job, unbroken, restores=1)
    revive(lab, slurm, victim)


def test_a_batch_host_that_was_only_cut_off_adds_nothing_to_the_jobs_output(lab, slurm):
    count = "n=0; until test -e GATE; do echo $((n += 1)); sleep 0.1; done"
    job = Script(slurm, f"nodemend run -- sh -c '{count}'")
    job.wait_for("5")
    job.checkpoint()
    lab.cut(victim := job.nodes()[0])
    wait_for(lambda: job.inner()["attempts"] == 2, "the restore", 120, every=0.5)
    lab.join(victim)
    slurm.wait_until_back(victim)
    job.open_gate()
    numbers = job.wait_for_end().split()
    assert numbers == [str(number) for number in range(1, len(numbers) + 1)]


def test_an_app_job_under_the_real_srun_survives_a_dead_node(lab, slurm):
    command = "srun python3 resumable.py 20 GATE"
    plain = Script(slurm, f"touch GATE; {command}", *TWO).wait_for_end()
    job = Script(slurm, f"nodemend run --engine app --checkpoint-every 1h -- {command}", *TWO)
    job.wait_for("halfway", "errors")
    assert "python3" in lab.sh("head", f"squeue --steps --jobs={job.id} --format=%j")
    assert job.sh("ls restart.* 2> /dev/null || true") == ""
    job.checkpoint()
    lab.kill(victim := job.nodes()[1])
    wait_for(lambda: job.inner()["attempts"] == 2, "the restart", 120, every=0.5)
    job.open_gate()
    assert job.wait_for_end() == plain
    assert "began at step 10" in job.read("errors")
    assert len(job.sh("ls restart.*").split()) == 4
    revive(lab, slurm, victim)


def test_an_mpi_job_passes_through_preemption_and_two_time_limits(slurm, unbroken):
    job = ring(slurm)
    urgent = slurm.sbatch("true", "--partition=urgent", "--nodes=3", "--exclusive")
    slurm.wait_for_job(urgent, "COMPLETED")
    for turn in (1, 2):
        slurm.wait_for_job(job.id, "PENDING", timeout=180)
        slurm.scontrol("update", f"JobId={job.id}", "TimeLimit=1")
        slurm.release(job.id)
        wait_for_restore(job, turn)
    slurm.wait_for_job(job.id, "PENDING", timeout=180)
    slurm.scontrol("update", f"JobId={job.id}", "TimeLimit=10")
    slurm.release(job.id)
    finish(job, unbroken, restores=3)


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("shared", "is there too, and is not inside a `nodemend run`"),
        ("no requeue", "cannot be requeued"),
        ("writable", "can change what others see"),
        ("only our link", "its slurmd answers"),
    ],
)
def test_no_job_is_ended_early(lab, cluster, slurm, unbroken, case, why):
    job = ring(slurm, *["--no-requeue"] * (case == "no requeue"), run="--writable /shared" * (case == "writable"))
    node, plain = job.nodes()[1], None
    if case == "shared":
        plain = Script(slurm, "echo up; until test -e GATE; do sleep 0.1; done", f"--nodelist={node}")
        plain.wait_for("up")
    cut_from_server(lab, node) if case == "only our link" else lab.cut(node)
    wait_for(lambda: why in job.inner()["reason"], "it to say why it waits", every=0.5)
    time.sleep(3)
    assert (slurm.job(job.id), slurm.node(node).split()[0]) == ("RUNNING", "mixed")
    lab.sh(node, "nft delete table ip cut") if case == "only our link" else lab.join(node)
    cluster.wait_for_node(node, "ready")
    finish(job, unbroken, restores=0)
    if plain:
        plain.open_gate()
        assert (plain.wait_for_end(), slurm.restarts(plain.id)) == ("up", 0)


def test_a_fenced_node_is_set_down_and_an_admins_reason_stays(lab, cluster, slurm, unbroken):
    job = ring(slurm, run="--writable /shared")
    victim = job.nodes()[1]
    slurm.scontrol("update", f"NodeName={victim}", "State=DRAIN", "Reason=new fans")
    lab.kill(victim)
    wait_for(lambda: "not fenced" in job.inner()["reason"], "it to wait", every=0.5)
    cluster.nodemend("fence", victim)
    wait_for_restore(job)
    finish(job, unbroken, restores=1)
    lab.start(victim)
    cluster.wait_for_node(victim, "ready")
    assert slurm.node(victim).endswith(" new fans")
    assert "DOWN" in slurm.scontrol("show", "node", victim)
    slurm.scontrol("update", f"NodeName={victim}", "State=RESUME")
    slurm.wait_until_back(victim)


def test_a_node_that_a_repair_has_power_cycled_returns_to_service(lab, cluster, slurm, tmp_path):
    """The lab's hosts share a boot time, so slurmd is told to report a new one whenever it starts."""
    login = {"user": SimulatedBmc.user, "password": SimulatedBmc.password}
    install_slurm(
        lab,
        nodemend_bmc={"address": lab.controller_address, "port": BMC_PORT, **login},
        nodemend_repair_policy={"enable": ["power_cycle"], "down_delay": 0, "cooldown": 0},
    )
    lab.write("n3", "/etc/default/slurmd", "SLURMD_OPTIONS=-b\n")
    job = Script(slurm, "echo up; sleep 600", "--nodelist=n3", "--no-requeue")
    job.wait_for("up")
    with bmc_of(lab, "n3", tmp_path):
        hang("n3")
        wait_for_repair(cluster, "n3", "power_cycle")
    slurm.wait_until_back("n3")
    assert "n3 unexpectedly rebooted" in lab.sh("head", "journalctl --unit=slurmctld")
