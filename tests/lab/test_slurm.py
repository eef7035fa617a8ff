"""The agent beside a real Slurm, which schedules n1 and n2."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.slurm_scripts import comparison
from tests.lab.slurm_site import STREAMS, Counter, Script, Slurm, both_ways
from tests.waiting import wait_for

ASK = """\
import json, sys
from ansible_collections.nodemend.hpc.files.agent import config, services
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
server = config.read_config("/etc/nodemend/agent.yml", services.import_all()).client()
try:
    print(server.post("/v1/agent/slurm-run", json.load(sys.stdin)))
except Refused as refusal:
    print(refusal.status, refusal)
"""


@pytest.fixture(scope="module")
def slurm(lab):
    lab.controller("molecule", "test", "--scenario-name", "slurm")
    return Slurm(lab)


def events(cluster, kind):
    return [event["message"] for event in cluster.query("events", "--limit=1000") if event["kind"] == kind]


def test_a_full_disk_drains_the_node_until_it_is_repaired_and_an_admins_drain_stays(lab, cluster, slurm):
    slurm.scontrol("update", "NodeName=n2", "State=DRAIN", "Reason=new fans")
    cluster.nodemend("repairs", "pause", "--reason", "to see the drain")
    fill = "mkdir /scratch/cache; fallocate --length $(df --output=avail -B1 /scratch | tail -1) /scratch/cache/core"
    lab.each(lambda node: lab.sh(node, fill), ["n1", "n2"])
    assert "/scratch" in slurm.wait_for_node("n1", "drained nodemend: ")
    cluster.wait_for_node("n2", "gated")
    assert slurm.node("n2") == "drained new fans"

    cluster.nodemend("repairs", "resume")
    slurm.wait_for_node("n1", "idle ")
    cluster.wait_for_node("n2", "ready")
    wait_for(lambda: [repair["outcome"] for repair in cluster.query("repairs")] == ["repaired"] * 2, "two repairs")
    assert slurm.node("n2") == "drained new fans"
    slurm.scontrol("update", "NodeName=n2", "State=RESUME")


def test_a_few_scripts_do_on_our_queue_what_they_do_under_slurm(lab, slurm):
    names = "export-some", "scancel-another-job", "scontrol-hostlists", "srun-multi-prog", "srun-statuses"
    with ThreadPoolExecutor() as pool:
        real, ours = pool.map(lambda way: comparison.run(lab, way, names), ("slurm", "queue"))
    assert all(result["files"] for result in real.values())
    assert [comparison.outcome(ours[name]) for name in names] == [comparison.outcome(real[name]) for name in names]


def test_a_jobs_escaped_daemon_goes_and_the_same_users_other_job_stays(lab, cluster, slurm):
    escape = "(setsid sh -c 'trap \"\" TERM; echo $$ > daemon-$SLURM_JOB_ID; exec sleep 600' &)"
    script = f"{escape}; until test -e end-$SLURM_JOB_ID; do sleep 0.1; done"
    jobs = [slurm.sbatch(script, "--nodelist=n1") for _ in range(2)]
    daemons = [wait_for(lambda job=job: lab.sh("n1", f"cat daemon-{job} || true", user="alice")) for job in jobs]
    wait_for(lambda: cluster.query("node", "n1")["foreign_jobs"] == jobs)

    lab.sh("head", f"touch end-{jobs[0]}", user="alice")
    wait_for(lambda: any(f"PID {daemons[0]}" in message for message in events(cluster, "cleaned")))
    assert not lab.ok("n1", f"kill -0 {daemons[0]}")
    assert lab.ok("n1", f"kill -0 {daemons[1]}")
    assert slurm.job(jobs[1]) == "RUNNING"

    # With no agent, jobs still start and end. The agent catches up when it is back.
    lab.sh("n1", "systemctl stop nodemend-agent")
    lab.sh("head", f"touch end-{jobs[1]}", user="alice")
    assert lab.sh("head", "srun --nodelist=n1 hostname", user="alice") == "n1"
    slurm.wait_for_job(jobs[1], "COMPLETED")
    assert lab.ok("n1", f"kill -0 {daemons[1]}")
    lab.sh("n1", "systemctl start nodemend-agent")
    wait_for(lambda: not lab.ok("n1", f"kill -0 {daemons[1]}"))
    wait_for(lambda: cluster.query("node", "n1")["foreign_jobs"] == [])


def test_a_job_that_meets_a_sick_node_goes_elsewhere_and_is_not_held(lab, cluster, slurm):
    cluster.nodemend("repairs", "pause", "--reason", "to see the drain")
    # Stopped, the agent cannot drain the node before the job comes.
    lab.sh("n1", "systemctl kill --signal=STOP --kill-whom=main nodemend-agent; umount --lazy /shared")
    job = slurm.sbatch("hostname >> ran-$SLURM_JOB_ID", "--nodelist=n1")
    wait_for(lambda: lab.ok("n1", "pgrep -f 'slurm_prolo[g]'"))
    lab.sh("n1", "systemctl kill --signal=CONT --kill-whom=main nodemend-agent")
    slurm.wait_for_job(job, "PENDING")
    assert "/shared" in slurm.wait_for_node("n1", "drained nodemend: ")

    slurm.move(job, "n2")
    slurm.wait_for_job(job, "COMPLETED")
    assert lab.sh("head", f"cat ran-{job}", user="alice") == "n2"
    lab.sh("n1", "mount /shared")
    slurm.wait_for_node("n1", "idle ")
    cluster.nodemend("repairs", "resume")


def test_an_operators_drain_reaches_slurm_and_outlasts_the_agent(lab, cluster, slurm):
    cluster.nodemend("drain", "n2", "--reason", 'disk "a"; $(id)')
    slurm.wait_for_node("n2", 'drained nodemend: drained by root: disk "a"; $(id)')
    resumed = events(cluster, "slurm_resumed")
    lab.sh("n2", "systemctl restart nodemend-agent")
    cluster.wait_for_node("n2", "drained")
    assert events(cluster, "slurm_resumed") == resumed
    cluster.nodemend("resume", "n2")
    slurm.wait_for_node("n2", "idle ")


def test_users_cannot_play_the_epilog(lab, slurm):
    job = slurm.sbatch("touch up-$SLURM_JOB_ID; sleep 600", "--nodelist=n1")
    wait_for(lambda: lab.ok("head", f"test -e up-{job}", user="alice"))
    ask = (
        "from ansible_collections.nodemend.hpc.plugins.module_utils.local_socket import ask_agent\n"
        f"ask_agent('/run/nodemend/agent.sock', 'slurm_epilog', job={job}, failed=False)"
    )
    done = lab.on("n1", "/opt/nodemend/current/bin/python", "-c", ask, user="bob", check=False)
    assert "only Slurm's prolog and epilog" in done.stderr
    assert slurm.job(job) == "RUNNING"
    lab.on("head", "scancel", job)


def test_a_job_goes_on_from_its_checkpoint_after_a_requeue(lab, cluster, slurm):
    job = Counter(slurm, "requeued", "--nodelist=n1")
    token = job.wait_for_stage(1)
    lab.sh("n1", "systemctl restart nodemend-agent")
    slurm.scontrol("requeue", job.id)
    slurm.wait_for_job(job.id, "PENDING")
    assert [each["state"] for each in cluster.query("jobs", user="alice")] == ["suspended"]

    slurm.move(job.id, "n2")
    job.open(1)
    job.wait_for_stage(2)
    assert cluster.query("jobs", user="alice")[0]["nodes"] == ["n2"]
    job.open(2, 3)
    job.expect_unbroken(token)


def test_streams_limits_and_status_pass_through(slurm):
    plain, ours = both_ways(slurm, STREAMS)
    assert ours == plain


def test_an_mpi_job_on_two_nodes_goes_on_after_a_requeue(slurm):
    shape = "--nodes=2", "--ntasks=3"
    job = Script(slurm, "nodemend run -- mpirun python3 ring.py 20 GATE", *shape)
    job.wait_for("step 10")
    slurm.scontrol("requeue", job.id)
    plain = Script(slurm, "mpirun python3 ring.py 20", *shape).wait_for_end()
    slurm.release(job.id)
    job.open_gate()
    assert (job.wait_for_end(), job.inner()["attempts"]) == (plain, 2)
    assert plain.endswith("from 3 ranks")


@pytest.mark.slow
def test_a_job_survives_its_time_limit_and_the_death_of_its_node(lab, cluster, slurm):
    job = Counter(slurm, "limited", "--nodelist=n1", "--time=1", every="20s")
    token = job.wait_for_stage(1)
    wait_for(lambda: slurm.job(job.id) == "PENDING", "the requeue at the time limit", timeout=180, every=1)
    slurm.scontrol("update", f"JobId={job.id}", "TimeLimit=10")
    slurm.release(job.id)
    job.open(1)
    job.wait_for_stage(2)

    lab.kill("n1")
    slurm.move(job.id, "n2")
    job.open(2, 3)
    job.expect_unbroken(token)
    lab.start("n1")
    slurm.wait_until_back("n1")


def test_a_cancelled_job_is_ended_and_not_requeued(lab, cluster, slurm):
    job = Counter(slurm, "cancelled", "--nodelist=n2")
    job.wait_for_stage(1)
    inner = cluster.query("jobs", user="alice")[-1]["id"]
    lab.on("head", "scancel", job.id)
    cluster.wait_for_job(inner, "cancelled")
    assert slurm.job(job.id) == "CANCELLED"
    assert not lab.ok("n2", "pgrep -u alice")


def test_run_is_refused_outside_a_job_of_ones_own(lab, slurm):
    job = slurm.sbatch("sleep 600", "--nodelist=n2")
    slurm.wait_for_job(job, "RUNNING")
    for variables, complaint in (([], "use `nodemend submit`"), ([f"SLURM_JOB_ID={job}"], "not a job of yours")):
        done = lab.on("n2", "env", *variables, "nodemend", "run", "--", "true", user="bob", check=False)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert complaint in done.stderr
    lab.on("head", "scancel", job)


def test_a_node_speaks_only_for_the_jobs_that_the_controller_shows_on_it(lab, cluster, slurm):
    job = Counter(slurm, "witnessed", "--nodelist=n1")
    token = job.wait_for_stage(1)
    calls = lab.sh("n1", f"cat /var/lib/nodemend/agent/slurm-runs/slurm-{job.id}-*.json")
    request = json.JSONDecoder().raw_decode(calls)[0]["request"]
    bob = {"user": "bob", "uid": int(lab.sh("n1", "id -u bob"))}
    for node, change in (("n2", {}), ("n2", {"want": "cancel"}), ("n2", {"key": "new"}), ("n1", bob)):
        done = lab.on(node, "/opt/nodemend/current/bin/python", "-c", ASK, input=json.dumps(request | change))
        assert done.stdout.startswith(f"403 Slurm, asked through head, shows no job {job.id} of ")

    lab.sh("head", "systemctl stop nodemend-agent; systemctl restart nodemend-server")
    lab.sh("n1", "systemctl restart nodemend-agent")
    late = Counter(slurm, "late", "--nodelist=n2")
    wait_for(lambda: "head has yet to ask Slurm" in late.read("errors"))
    job.open(1)
    job.wait_for_stage(2)
    lab.sh("head", "systemctl start nodemend-agent")
    job.open(2, 3)
    job.expect_unbroken(token)
    token = late.wait_for_stage(1)
    late.open(1, 2, 3)
    late.expect_unbroken(token)


def test_a_job_that_a_move_would_set_back_runs_on_and_says_why(lab, cluster, slurm):
    lab.sh("head", "mkdir staying", user="alice")
    command = "sh -c 'echo up; until test -e ../stayed; do sleep 0.1; done'"
    script = f"nodemend run --engine app --restart false --checkpoint-every 1h -- {command}"
    job = slurm.sbatch(script, "--nodelist=n1", "--output=out", "--error=errors", cwd="/home/alice/staying")
    wait_for(lambda: lab.ok("head", "grep up staying/out", user="alice"))
    cluster.nodemend("drain", "n1", "--reason", "new fans", "--migrate")
    wait_for(lambda: lab.ok("head", "grep 'a move would lose its latest work' staying/errors", user="alice"))
    lab.sh("head", "touch stayed", user="alice")
    slurm.wait_for_job(job, "COMPLETED")
    assert lab.sh("head", "cat staying/out", user="alice") == "up"
    cluster.nodemend("resume", "n1")


def test_a_dead_nodes_job_is_requeued_long_before_slurms_timeout(lab, slurm):
    waits = "token=token$RANDOM; echo $token | tee -a /shared/log; until test -e GATE; do sleep 0.1; done; echo $token"
    job = Script(slurm, f"nodemend run -- bash -c '{waits}'")
    job.wait_for("token")
    job.checkpoint()
    token = job.read("out")
    lab.kill(victim := job.nodes()[0])
    job.open_gate()
    assert job.wait_for_end(timeout=60).split() == [token] * 2
    assert job.read("/shared/log") == token
    assert "nodemend: silent" in slurm.wait_for_node(victim, "down")
    lab.start(victim)
    slurm.wait_until_back(victim)
