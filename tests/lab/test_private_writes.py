"""Writes outside a checkpointed job's directory, large directories and live output, with real CRIU and real hosts."""

import subprocess

import pytest

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.checkpoints.meddling import interrupt
from tests.waiting import wait_for

LARGE = "truncate --size=11G large"


def gate(name):
    return f"echo at {name}; until test -e GATES/{name}; do sleep 0.1; done"


def test_a_node_that_was_cut_off_and_runs_on_changes_no_file_that_anyone_sees(lab, cluster):
    """The job lies in a large directory, so that nothing is copied for it."""
    write = "echo $n >&3; echo $n >> ~/log; echo $n > /scratch/last; mv $((n - 1)) $n"
    script = f"exec 3>> /shared/log; n=1; {write}; {gate('saved')}; n=2; {write}; {gate('lost')}; n=3; {write}"
    script += "; until test -e STOP; do sleep 0.1; done; rm STOP"
    before = f"{LARGE}; echo head | tee 0 > /shared/log"
    job = Job(cluster, "--checkpointable", "--output", "out", "--", "sh", "-c", script, before=before)
    wait_for(lambda: job.sh("cat out || true") == "at saved", "the output to appear")
    follow = lab.command("head", "timeout", "200", "tail", "-f", "-s0.1", "out", user="alice", cwd=job.directory)
    with subprocess.Popen(follow, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as tail:
        job.checkpoint()
        (node,) = job.show()["nodes"]
        survey = "cat out /shared/log; ls . ~/log || true"
        seen = job.sh(survey)
        lab.cut(node)
        job.open_gates("saved")
        old = f"{job.show()['directory']}/2"
        wait_for(lambda: job.sh(f"cat {old} || true") == "head", "the first attempt to go on")
        assert job.sh(survey) == seen
        (other,) = job.wait_for_restore()["nodes"]
        job.open_gates("lost")
        directory = job.wait_for(lambda seen: job.sh(f"cat {seen['directory']}/3 || true"), "it went on")["directory"]
        job.sh(f"echo plain >> /shared/log; touch {directory}/STOP")
        assert job.wait_for_end()["conflicts"] == []
        assert [tail.stdout.readline() for _ in range(2)] == ["at saved\n", "at lost\n"]
        lab.sh("head", "kill $(pgrep -u alice -x tail)")
        assert tail.stdout.read() == ""
    lab.join(node)
    wait_for(lambda: not lab.ok(node, "pgrep -u alice"), "the first attempt to be killed")
    assert job.sh("cat /shared/log ~/log 3; ls -A | grep -E '^([0-9]|STOP|out)'").split() == [
        *("head", "plain", "1", "2", "3", "1", "2", "3"),
        *("head", "3", "out"),
    ]
    assert (lab.sh(other, "cat /scratch/last"), lab.ok(node, "test -e /scratch/last")) == ("3", False)
    cluster.wait_for_node(node, "ready")


def test_of_two_jobs_that_share_a_lock_and_a_database_the_later_one_fails_and_no_row_is_lost(lab, cluster):
    program = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); print(*d.execute(sys.argv[2])); d.commit()"
    lab.write("head", "/shared/sql", f"#!/usr/bin/python3\n{program}", mode="755")
    lab.sh("head", "/shared/sql /shared/db 'CREATE TABLE t (n)'", user="alice")
    script = 'flock /shared/lock /shared/sql /shared/db "INSERT INTO t VALUES ($NODEMEND_JOB_ID)"; ' + gate("end")
    first, second = (Job(cluster, "--checkpointable", "--", "sh", "-c", script) for _ in range(2))
    second.wait_for_output("at end")
    first.open_gates("end")
    first.wait_for_end()
    second.open_gates("end")
    assert f"/shared/db.job-{second.id}" in second.wait_for_end("failed")["reason"]
    assert second.nodemend("wait", check=False).returncode == 1
    for job, name in ((first, "db"), (second, f"db.job-{second.id}")):
        assert job.sh(f"/shared/sql /shared/{name} 'SELECT n FROM t'") == f"({job.id},)"


def test_a_job_on_two_nodes_is_told_of_a_write_that_it_was_refused(cluster):
    """Its directory is too large to be copied whole."""
    hidden = "$NODEMEND_RSH node1 'echo x 2> /dev/null >> /shared/refused; touch ~/.cache/x /etc/x 2> /dev/null; :'"
    script = f"{hidden}; stat -c %s large > size; {gate('end')}"
    job = Job(cluster, *TWO_NODES, "--checkpointable", "--", "sh", "-c", script, before=LARGE)
    job.wait_for_output("at end")
    job.checkpoint()
    interrupt(cluster.machine, job)
    job.wait_for_restore()
    job.open_gates("end")
    seen = job.wait_for_end("failed")
    assert (seen["exit_code"], seen["reason"].partition(";")[0]) == (0, "it could not write to /shared/refused")
    assert job.sh("cat size; stat -c %s large").split() == [str(11 << 30)] * 2


@pytest.mark.slow
def test_private_writes_past_their_limit_end_the_job(lab, cluster):
    job = Job(cluster, "--checkpointable", "--", "sh", "-c", "cat /dev/zero > /shared/endless; sleep 999")
    assert "with --writable" in job.wait_for_end("failed")["reason"]
    job.sh("rm -f /shared/endless")
    assert {node["state"] for node in cluster.query("nodes") if node["name"] in lab.nodes} == {"ready"}


@pytest.mark.slow
def test_a_restore_refuses_an_open_file_of_a_large_directory_that_has_changed(lab, cluster):
    script = f"exec 3< input; echo job >> ~/fetched; {gate('end')}; cat <&3"
    job = Job(cluster, "--checkpointable", "--", "sh", "-c", script, before=f"{LARGE}; echo first > input")
    job.wait_for_output("at end")
    job.checkpoint()
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.nodemend("fetch")
    assert job.sh("cat ~/fetched; echo other > input") == "job"
    earlier, job.id = job.id, cluster.submit("--from-checkpoint", job.id)
    job.wait_for(lambda seen: f"{job.directory}/input differs" in seen["reason"], "it was refused")
    job.nodemend("cancel")
    job.wait_for_end("cancelled")
    job.sh("echo first > input")
    job.id = cluster.submit("--from-checkpoint", earlier)
    job.open_gates("end")
    assert job.wait_for_end()["conflicts"] == []
    assert (job.output(), job.sh("cat ~/fetched")) == ("at end\nfirst\n", "job")
