"""`nodemend run` on `make lab-slurm` means what its command means alone. A plain run is the measure."""

import time

import pytest

from tests.lab.checkpoints.licences import start_licence_server
from tests.lab.checkpoints.three_ways import GATE, SCRIPTS
from tests.lab.slurm_site import Counter, Script, both_ways, install_slurm
from tests.waiting import wait_for

pytestmark = pytest.mark.slow
TWO = ("--nodes=2", "--ntasks-per-node=2")
WAIT = "sh -c 'echo up; until test -e GATE; do sleep 0.1; done'"
TICK = "sh -c 'while :; do date +%s.%N; sleep 0.1; done'"
WHERE = """\
import socket
from mpi4py import MPI
hosts = MPI.COMM_WORLD.gather(socket.gethostname())
hosts and print([hosts.index(host) for host in hosts])
"""


@pytest.fixture(scope="module")
def slurm(lab):
    return install_slurm(lab)


def nothing_is_left(lab):
    for node in lab.nodes:
        wait_for(lambda node=node: not lab.ok(node, "pgrep -u alice"), f"alice's processes on {node} to end")
        wait_for(lambda node=node: not lab.sh(node, "find /sys/fs/cgroup -name 'job*' -type d"), "the cgroups to go")


@pytest.mark.parametrize("engine", ["criu", "app"])
@pytest.mark.parametrize("shape", [["--ntasks=3"], ["--nodes=2", "--ntasks=5"]], ids=str)
def test_ranks_lie_as_slurm_has_laid_them_out(lab, slurm, engine, shape):
    script = f"cat > where.py <<'END'\n{WHERE}END\nRUN mpirun python3 where.py\nRUN srun python3 where.py"
    plain, ours = both_ways(slurm, script, *shape, run=f"--engine {engine}")
    assert plain[0].count("[0, 0, 0") == 2
    assert ours == plain
    nothing_is_left(lab)


def test_a_directory_that_the_script_stages_in_tmp_is_the_commands_too(slurm):
    staged = "d=$(mktemp -d); echo in > $d/a; nodemend run -- cp $d/a $d/b; cat $d/b"
    said = Script(slurm, f"{staged}; nodemend run -- touch /tmp/lost 2>&1").wait_for_end()
    assert said.startswith("in\nnodemend: the command has a /tmp of its own, so its /tmp/lost is not the script's")


def test_a_checkpoint_that_fails_is_told_in_the_scripts_output(slurm):
    job = Script(slurm, "nodemend run --checkpoint-every 1s -- sh -c 'ipcmk -M 4096 > /dev/null; sleep 4' 2>&1")
    assert "a checkpoint failed: " in (said := job.wait_for_end()) and "System V" in said


def test_signals_pass_through(slurm):
    trapping = (
        "sh -c 'for s in USR1 HUP TERM; do trap \"echo $s\" $s; done; echo up; until test -e GATE; do sleep 0.1; done'"
    )
    job = Script(slurm, f"exec nodemend run -- {trapping}")
    job.wait_for("up")
    for name in ("USR1", "HUP", "TERM"):
        slurm.lab.on("head", "scancel", "--batch", f"--signal={name}", job.id)
        job.wait_for(name)
    job.open_gate()
    assert job.wait_for_end() == "up\nUSR1\nHUP\nTERM"


@pytest.mark.parametrize("engine", ["criu", "app"])
def test_a_signal_to_the_jobs_steps_reaches_the_tasks_of_srun(slurm, engine):
    task = "sh -c 'trap \"echo USR1; exit 0\" USR1; echo up; while :; do sleep 0.1; done'"
    job = Script(slurm, f"nodemend run --engine {engine} -- srun {task}", "--nodes=2")
    job.wait_for("up\nup")
    slurm.lab.on("head", "scancel", "--signal=USR1", job.id)
    assert job.wait_for_end() == "up\nup\nUSR1\nUSR1"


def test_piped_input_and_errors_go_on_after_a_requeue(slurm):
    reader = "sh -c 'read -r a; echo $a >&2; echo up; until test -e GATE; do sleep 0.1; done; md5sum'"
    job = Script(slurm, f"seq 500000 | nodemend run -- {reader} 2> mine; seq 2 500000 | md5sum")
    job.wait_for("up")
    slurm.scontrol("requeue", job.id)
    slurm.release(job.id)
    job.open_gate()
    up, ours, plain = job.wait_for_end().split("\n")
    assert (up, ours, job.read("mine"), job.inner()["attempts"]) == ("up", plain, "1", 2)


def test_a_script_that_skips_what_is_done_gets_each_calls_own_result(slurm):
    command = "sh -c 'echo $SEED $(cat); test $SEED != b || { echo up >&2; until test -e GATE; do sleep 0.1; done; }'"
    call = f"SEED=$s nodemend run -- {command} < in > out.$s && touch done.$s"
    job = Script(slurm, f"export HERE=$(mktemp); echo x > in; for s in a b c; do test -e done.$s || {call}; done")
    job.wait_for("up", "errors")
    waiting = job.inner()["id"]
    slurm.scontrol("requeue", job.id)
    slurm.release(job.id)
    job.open_gate()
    job.wait_for_end()
    assert (job.sh("cat out.?"), job.inner()["id"]) == ("a x\nb x\nc x", waiting + 1)


def test_suspend_and_cancel_reach_every_node(lab, slurm):
    job = Script(slurm, f"nodemend run --checkpoint-every 2s -- srun --mpi=none {TICK}", "--nodes=2")
    job.wait_for(".")
    slurm.scontrol("suspend", job.id)
    time.sleep(8)
    slurm.scontrol("resume", job.id)
    resumed = time.time()
    wait_for(lambda: float(job.read("out").split()[-1]) > resumed + 1, "it to go on")
    assert not [tick for tick in map(float, job.read("out").split()) if resumed - 4 < tick < resumed - 1]
    assert job.inner()["checkpoint_error"] is None
    lab.on("head", "scancel", job.id)
    job.wait_for_end("CANCELLED")
    assert not any(lab.ok(node, "pgrep -u alice") for node in lab.nodes)
    nothing_is_left(lab)
    assert [slurm.node(node) for node in lab.nodes] == ["idle none"] * 3


def test_with_no_epilog_waiting_nothing_outlives_the_allocation(lab, slurm):
    job = Script(slurm, f"nodemend run -- {WAIT}", "--nodelist=n1")
    job.wait_for("up")
    lab.sh("n1", "systemctl stop nodemend-agent")
    lab.on("head", "scancel", job.id)
    job.wait_for_end("CANCELLED")
    wait_for(lambda: not lab.ok("n1", "pgrep -u alice"), "its processes to end", 10)
    lab.sh("n1", "systemctl start nodemend-agent")
    nothing_is_left(lab)
    slurm.wait_until_back("n1")


def test_without_the_server_a_first_start_runs_plainly_and_a_later_one_is_requeued(lab, slurm):
    later = Script(
        slurm, f"trap '' TERM; nodemend run -- {WAIT}; echo $SLURM_RESTART_COUNT >> went-on", "--nodelist=n1"
    )
    later.wait_for("up")
    slurm.scontrol("requeue", later.id)
    slurm.wait_for_job(later.id, "PENDING")
    later.sh("rm -f went-on")
    lab.sh("head", "systemctl stop nodemend-server")
    slurm.release(later.id)
    first = Script(slurm, "echo in | nodemend run -- sh -c 'cat; exit 3'; echo $?", "--nodelist=n2")
    assert first.wait_for_end() == "in\n3"
    assert "UNPROTECTED" in first.read("errors")
    later.wait_for("a checkpoint may exist, so the command is not run", "errors")
    slurm.wait_for_job(later.id, "PENDING")
    assert (slurm.job(later.id, "%r"), later.read("out"), later.read("went-on")) == ("BeginTime", "", "")
    lab.sh("head", "systemctl start nodemend-server")
    later.open_gate()
    slurm.release(later.id)
    assert (later.wait_for_end(), later.read("went-on"), later.inner()["attempts"]) == ("up", "2", 2)
    for node in lab.nodes:
        slurm.wait_until_back(node)


def test_only_the_drained_task_of_an_array_is_requeued(cluster, slurm):
    script = f"echo ran >> ../runs-$SLURM_ARRAY_JOB_ID; test $SLURM_ARRAY_TASK_ID = 1 || nodemend run -- {WAIT}"
    job = Script(slurm, script, "--array=1-2%1")
    job.wait_for("up")
    last = f"{job.id}_2"
    cluster.nodemend("drain", node := slurm.job(last, "%N"), "--reason", "new fans", "--migrate")
    slurm.release(last)
    job.open_gate()
    slurm.wait_for_job(last, "COMPLETED")
    assert (slurm.restarts(f"{job.id}_1"), job.read(f"../runs-{job.id}").split()) == (0, ["ran"] * 3)
    cluster.nodemend("resume", node)
    slurm.wait_until_back(node)


def test_a_heterogeneous_job_is_requeued_through_its_leader(lab, slurm):
    parts = "--nodelist=n1", ":", "--nodelist=n2"
    leader = slurm.sbatch("sleep 600", *parts)
    wait_for(lambda: slurm.job(leader).split() == ["RUNNING"] * 2, "both parts to run", 120)
    code = "from ansible_collections.nodemend.hpc.files.agent.slurm.control import Slurm; Slurm().requeue({})"
    lab.on("n2", "/opt/nodemend/current/bin/python", "-c", code.format(int(leader) + 1))
    wait_for(lambda: slurm.job(leader).split() == ["PENDING"] * 2, "both parts to be requeued")
    lab.on("head", "scancel", leader)


def test_a_job_is_held_once_when_all_nodes_were_patched(lab, slurm):
    job = Counter(slurm, "patched", "--exclude=n3")
    token = job.wait_for_stage(1)
    slurm.scontrol("requeue", job.id)
    slurm.wait_for_job(job.id, "PENDING")
    patch = "cp -a /bin/bash /bin/old; { cat /bin/old; echo; } > /bin/new; chmod 755 /bin/new; mv /bin/new /bin/bash"
    lab.each(lambda node: lab.sh(node, f"{patch}; ldconfig"), lab.nodes)
    time.sleep(8)
    slurm.release(job.id)
    wait_for(lambda: slurm.job(job.id, "%T %r").startswith("PENDING job requeued in held"), "the hold", 120, every=0.5)
    assert (slurm.restarts(job.id), slurm.job(job.id, "%x")) == (2, "n3")
    for said in (job.read("errors"), slurm.job(job.id, "%k")):
        assert "/bash differs" in said
        assert f"`scontrol release {job.id}`" in said
    lab.each(lambda node: lab.sh(node, "mv /bin/old /bin/bash"), lab.nodes)
    lab.on("head", "scontrol", "release", job.id, user="alice")
    slurm.release(job.id)
    job.open(1, 2, 3)
    job.expect_unbroken(token)


@pytest.mark.parametrize("how", ["salloc", "srun", "salloc srun", "sbatch"])
def test_outside_a_batch_scripts_own_lines_it_says_what_to_do(slurm, how):
    if how == "sbatch":
        job = Script(slurm, "srun nodemend run -- true")
        job.wait_for_end("FAILED")
        said = job.read("errors")
    else:
        said = slurm.lab.on("head", *how.split(), "nodemend", "run", "--", "true", user="alice", check=False).stderr
    assert "must be a line of a script that you give to sbatch" in said


def test_it_connects_chooses_its_interval_and_keeps_its_licence_over_a_requeue(lab, cluster, slurm):
    start_licence_server(lab)
    lab.write("head", "/shared/licensed.py", (SCRIPTS / "licensed.py").read_text(), mode="755")
    lab.write("head", "/shared/gate", GATE, mode="755")
    run = "nodemend run --connect 27000@licences --checkpoint-every auto --continue-at-limit --"
    refused = "nodemend run --connect licences:27000 -- /shared/licensed.py"
    job = Script(slurm, f"declare -x G''ATE=/shared/gate\n{run} /shared/licensed.py\n{refused} || echo refused")
    job.wait_for("at saved")
    assert (job.inner()["protected"], job.inner()["checkpoint_interval"]) == (False, 60)
    job.checkpoint()
    assert job.inner()["protected"] and job.inner()["auto_interval"]["cost"]
    slurm.scontrol("requeue", job.id)
    slurm.release(job.id)
    job.sh("touch /shared/saved /shared/lost")
    assert job.wait_for_end().endswith("at saved\nat lost\nsolved\nrefused")
    assert job.read("grants").count("granted") == 3
    assert "--connect 27000@licences covers the second port" in job.read("errors")
