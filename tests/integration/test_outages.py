"""Jobs and records under a server, an agent or a supervisor that dies."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import processes

from tests.checking import write_script
from tests.integration.loopback import BIN
from tests.waiting import wait_for

QUICK = {"heartbeat": {"interval": 0.5, "grace": 4}}
GATED_JOB = "echo run >> runs; echo $$ > pid; echo up; until [ -e go ]; do sleep 0.05; done; echo done; exit {}"


def start_job(cluster, status=0, **spec):
    number = cluster.submit(GATED_JOB.format(status), **spec)
    cluster.wait_for_output(number, "up")
    return number, processes.read(int((cluster.work / "pid").read_text()))


def runs(cluster):
    return len((cluster.work / "runs").read_text().split())


def signal_node(cluster, name, number):
    """Everything of Nodemend's on the node, but not its jobs: to the server this looks like a partition."""
    for process in cluster.forks_of(name):
        processes.send(process, number)


def test_what_was_acknowledged_survives_kill_9_of_the_server(make_loopback):
    cluster = make_loopback()
    running, job = start_job(cluster, 5, nodelist="n1", exclusive=True)
    cluster.nodemend("drain", "n2", "--reason", "new fans")
    request = {"spec": {"directory": "/", "command": ["true"]}, "key": "once"}
    pending = cluster.api.post("/v1/jobs", request)["id"]
    cluster.stop("server", signal.SIGKILL)
    (cluster.work / "go").touch()
    wait_for(lambda: not processes.alive(job), "the job to end while the server is away")
    cluster.start("server")
    assert cluster.api.post("/v1/jobs", request)["id"] == pending
    assert cluster.wait_for_job(running, "failed")["exit_code"] == 5
    assert (cluster.output(running), runs(cluster)) == ("up\ndone\n", 1)
    assert cluster.wait_for_job(pending)["nodes"] == ["n1"]
    assert cluster.node("n2")["reason"] == "new fans"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_outlives_its_agent_with_its_status(make_loopback, how):
    cluster = make_loopback(server=QUICK)
    number, job = start_job(cluster, 3, nodelist="n2")
    cluster.stop("n2", how)
    assert "agent" in cluster.wait_for_node("n2", "down")["reason"]
    (cluster.work / "go").touch()
    wait_for(lambda: not processes.alive(job), "the job to end while the agent is away")
    if how == signal.SIGKILL:
        time.sleep(6)
        assert (cluster.job(number)["state"], cluster.job(number)["reason"]) == ("running", "")
    cluster.start("n2")
    assert cluster.wait_for_job(number, "failed")["exit_code"] == 3
    assert (cluster.output(number), runs(cluster)) == ("up\ndone\n", 1)
    cluster.wait_for_node("n2", "ready")


def test_a_restarted_agent_still_cancels_a_job(make_loopback):
    cluster = make_loopback()
    number, job = start_job(cluster, nodelist="n2")
    cluster.stop("n2", signal.SIGKILL)
    cluster.start("n2")
    cluster.nodemend("cancel", number)
    cluster.wait_for_job(number, "cancelled")
    assert not processes.alive(job)


def test_a_stalled_server_is_no_nodes_fault(make_loopback):
    cluster = make_loopback(server=QUICK)
    number, _ = start_job(cluster)
    before = len(cluster.events())
    cluster.daemons["server"].send_signal(signal.SIGSTOP)
    (cluster.work / "go").touch()
    time.sleep(6)
    cluster.daemons["server"].send_signal(signal.SIGCONT)
    assert cluster.wait_for_job(number)["attempts"] == 1
    assert cluster.output(number) == "up\ndone\n"
    cluster.wait_for_job(cluster.submit("sleep 1", nodes=2))
    assert cluster.events()[before:] == []


def test_a_job_on_a_silent_node_waits_for_the_fence_and_its_old_attempt_is_killed(make_loopback):
    cluster = make_loopback(server=QUICK)
    cluster.nodemend("drain", "n1", "--reason", "so that n2 gets the job")
    number, old = start_job(cluster)
    cluster.nodemend("resume", "n1")
    signal_node(cluster, "n2", signal.SIGSTOP)
    unstarted = cluster.submit("true", nodes=2)
    wait_for(lambda: "nodemend fence n2" in cluster.job(number)["reason"], "the job to say why it waits")
    assert (runs(cluster), cluster.node("n2")["state"]) == (1, "down")
    assert cluster.wait_for_job(unstarted, "pending")["attempts"] == 0
    cluster.nodemend("fence", "n2")
    wait_for(lambda: runs(cluster) == 2, "the second attempt")
    signal_node(cluster, "n2", signal.SIGCONT)
    wait_for(lambda: not processes.alive(old), "the superseded attempt to be killed")
    (cluster.work / "go").touch()
    job = cluster.wait_for_job(number)
    assert [(each["nodes"], each["outcome"]) for each in job["history"]] == [(["n2"], "lost"), (["n1"], "exited")]
    assert cluster.wait_for_job(unstarted)["attempts"] == 1


def test_nodes_that_fall_silent_together_are_a_storm_until_the_last_has_had_time_to_return(make_loopback):
    cluster = make_loopback(nodes=["n2", "n3"], server=QUICK)
    for name in cluster.nodes:
        signal_node(cluster, name, signal.SIGSTOP)
    wait_for(lambda: cluster.events(kind="storm"), "the storm")
    signal_node(cluster, "n2", signal.SIGCONT)
    (over,) = wait_for(lambda: cluster.events(kind="storm_over"), "the storm's end")
    assert over["time"] > cluster.events(node="n2", kind="ready")[-1]["time"] + 3
    assert len(cluster.events(kind="storm")) == 1


def test_a_job_whose_supervisor_died_is_gone_before_it_starts_again(make_loopback):
    cluster = make_loopback()
    number, old = start_job(cluster)
    os.kill(old.ppid, signal.SIGKILL)
    wait_for(lambda: runs(cluster) == 2, "the second attempt")
    assert not processes.alive(old)
    (cluster.work / "go").touch()
    assert cluster.wait_for_job(number)["attempts"] == 2


def test_a_failure_on_a_sick_node_costs_no_retry(make_loopback):
    cluster = make_loopback()
    cluster.write_check("n2", "dimm", f"test ! -e {cluster.work}/broken || exit 2")
    wait_for(lambda: "dimm" in [check["name"] for check in cluster.node("n2")["checks"]], "the check to be found")
    cluster.nodemend("drain", "n1", "--reason", "so that n2 gets the job")
    number = cluster.submit("test $NODEMEND_NODE = n1 || { touch broken; exit 9; }")
    cluster.wait_for_node("n2", "gated")
    cluster.nodemend("resume", "n1")
    assert [each["outcome"] for each in cluster.wait_for_job(number)["history"]] == ["lost", "exited"]


def test_hooks_surround_a_job_and_a_failing_one_sends_it_elsewhere(make_loopback, tmp_path):
    def hook(name, script):
        return str(write_script(tmp_path / name, script))

    trace = tmp_path / "trace"
    hooks = {
        "prepare_node": hook("prepare", f'echo "prepare $NODEMEND_NODE $SECRET" >> {trace}; test $NODEMEND_NODE = n2'),
        "close_node": hook("close", f"echo close $NODEMEND_NODE >> {trace}"),
    }
    cluster = make_loopback(agent=hooks)
    cluster.nodemend("drain", "n2", "--reason", "so that n1 gets the job")
    number = cluster.submit(f"echo job >> {trace}", environment={"SECRET": "the user's"})
    wait_for(lambda: "prepare_node exited with status 1" in cluster.job(number)["reason"], "n1 to decline")
    cluster.nodemend("resume", "n2")
    assert cluster.wait_for_job(number)["attempts"] == 1
    assert trace.read_text().splitlines()[-3:] == ["prepare n2 ", "job", "close n2"]


def test_observe_mode_gates_nothing_and_kills_nothing(make_loopback):
    cluster = make_loopback(nodes=["n1"], agent={"observe": True})
    cluster.write_check("n1", "fan", "echo stopped; exit 2")
    wait_for(lambda: "would be gated by fan" in cluster.node("n1")["reason"], "the fault to be reported")
    number = cluster.submit("sleep 600 >/dev/null 2>&1 & echo $!")
    cluster.wait_for_job(number)
    leaked = processes.read(int(cluster.output(number)))
    wait_for(lambda: cluster.events(job=number, kind="would_clean"), "the leak to be reported")
    cluster.write_check("n1", "count", f"echo run >> {cluster.work}/runs")
    wait_for(lambda: (cluster.work / "runs").exists() and runs(cluster) > 2, "more sweeps")
    assert processes.alive(leaked)
    processes.send(leaked, signal.SIGKILL)


def test_a_backup_taken_under_load_restores_whole_and_reuses_no_id(make_loopback):
    cluster, restored = make_loopback(nodes=["n1"]), "restored/nodemend.db"
    early = cluster.wait_for_job(cluster.submit("echo kept"))["id"]
    (cluster.root / "restored").mkdir()
    before = [cluster.submit(f"echo {word}", name=str(word)) for word in range(20)]
    with ThreadPoolExecutor(1) as pool:
        backup, during = pool.submit(cluster.server_command, "backup", cluster.root / restored), []
        while not backup.done() and len(during) < 1000:
            during.append(cluster.submit("true"))
        backup.result()
    with closing(sqlite3.connect(cluster.root / restored)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    late, job = start_job(cluster, priority=1)
    cluster.stop("server")
    cluster.configure("server", {"state_dir": str(cluster.root / "restored")})
    cluster.start("server")

    # It is the state of one instant: every job up to some point, and none after.
    known = sorted(each["id"] for each in cluster.api.get("/v1/jobs", all=True, limit=2000))
    assert known == [early, *before, *during[: len(known) - len(before) - 1]]
    assert [cluster.job(number)["name"] for number in before] == list(map(str, range(20)))
    assert cluster.output(early) == "kept\n"
    assert cluster.wait_for_job(cluster.submit("true", priority=1))["id"] > late
    assert processes.alive(job)


def test_old_jobs_are_forgotten_unless_a_live_job_waits_on_them(make_loopback):
    cluster = make_loopback(nodes=["n1"], server={"keep_jobs": "1s"})
    cluster.nodemend("drain", "n1", "--reason", "so that all are queued first")
    old, awaited = cluster.submit("echo old"), cluster.submit("true")
    cluster.submit(
        "true",
        nodes=1,
        dependencies=[{"condition": "afterok", "job": job} for job in (awaited, cluster.submit("sleep 600"))],
    )
    cluster.nodemend("resume", "n1")
    wait_for(lambda: old not in [job["id"] for job in cluster.api.get("/v1/jobs", all=True)], "the old job to go")
    time.sleep(1.2)
    assert cluster.job(awaited)["state"] == "completed"


@pytest.mark.parametrize(
    ("program", "change", "cause"),
    [
        ("server", {"prot": 1}, "unknown key 'prot'; did you mean 'port'?"),
        ("server", {"heartbeat": {"grace": "soon"}}, "heartbeat.grace: 'soon' is not a duration"),
        ("server", {"private_key": "/no/key"}, "cannot load"),
        ("agent", {"slots": "four"}, "slots: expected a whole number"),
        ("agent", {"server": "head:7411"}, "https://head:7411"),
        ("agent", {"checks": {"memroy": {}}}, "memroy"),
    ],
)
def test_a_wrong_config_is_refused_in_one_line(loopback, tmp_path, program, change, cause):
    good = json.loads((loopback.root / f"{'n1' if program == 'agent' else program}.yml").read_text())
    (tmp_path / "config.yml").write_text(json.dumps(good | change))
    argv = [BIN / f"nodemend-{program}", "validate", "--config", tmp_path / "config.yml"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert cause in done.stderr


def test_a_window_is_planned_shown_and_called_off_with_the_command(make_loopback):
    cluster = make_loopback(nodes=("n1",))
    endless = cluster.submit("sleep 600")
    cluster.wait_for_job(endless, "running")
    planned = cluster.nodemend("drain", "n1", "--from", "+1h", "--until", "+2h", "--reason", "new <fans>")
    assert planned.stdout.startswith("maintenance of n1 from ")
    assert f"may still run when it begins: job {endless}" in planned.stderr
    assert all("new <fans>" in cluster.nodemend(*words).stdout for words in (["nodes"], ["node", "n1"]))
    waiting = cluster.submit("true", time_limit=7200)
    assert "reaches into the maintenance" in cluster.nodemend("job", waiting).stdout
    assert "--from needs --until" in cluster.nodemend("drain", "n1", "--from", "+1h", check=False).stderr
    assert "still planned for n1" in cluster.nodemend("resume", "n1").stderr
    cluster.nodemend("resume", "n1", "--windows")
    cluster.wait_for_job(waiting)
