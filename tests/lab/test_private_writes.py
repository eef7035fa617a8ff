"""Where a checkpointed job's private writes meet other writers and their limits, with real CRIU and real hosts."""

import pytest

from tests.lab.checkpoints.jobs import LARGE, Job, gate

pytestmark = pytest.mark.slow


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


def test_private_writes_past_their_limit_end_the_job(lab, cluster):
    job = Job(cluster, "--checkpointable", "--", "sh", "-c", "cat /dev/zero > /shared/endless; sleep 999")
    assert "with --writable" in job.wait_for_end("failed")["reason"]
    job.sh("rm -f /shared/endless")
    assert {node["state"] for node in cluster.query("nodes") if node["name"] in lab.nodes} == {"ready"}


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
