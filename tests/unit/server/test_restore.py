"""Backups, and a server that is restored from one while its nodes have moved on."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.server.store import database
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Refused

from tests.in_process import OPERATOR
from tests.released import released


def back_up(cluster):
    cluster.server.config.back_up(backup := cluster.server.root / "backup.db")
    with closing(sqlite3.connect(backup)) as db, db:
        db.execute("UPDATE settings SET value = ?", (cluster.clock.wall(),))
    return backup


def restore(cluster, backup, *, on_a_new_host=False):
    cluster.server.restore(backup, on_a_new_host=on_a_new_host)


def pending_in_a_backup(cluster, **spec):
    """A job that starts on n3 and those before it, once the backup is taken."""
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n[1-3]", reason="busy")
    first = cluster.submit(nodelist="n1", exclusive=True)
    number = cluster.submit(**spec)
    cluster.server.call(OPERATOR, "POST", "/v1/jobs/{}/cancel", first)
    for host in cluster.hosts.values():
        host.cut = True
    cluster.server.restart()
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/resume", nodes="n[1-3]")
    backup = back_up(cluster)
    for name in ("filer", "n3", "n2", "n1"):
        cluster.hosts[name].cut = False
        cluster.wait(1)
    return number, backup


def running(cluster, number):
    return {
        (host.name, part.status["attempt"]) for host, part in cluster.parts() if part.job == number and part.running
    }


def watch_for_a_second_attempt(cluster, number):
    def check():
        assert (
            len(
                {
                    id(part)
                    for _, part in cluster.parts()
                    if part.job == number and part.running and part.assignment["rank"] == 0
                }
            )
            <= 1
        )

    cluster.on_talk = check


def test_a_job_that_started_after_the_backup_is_taken_up_and_not_started_again(cluster):
    number, backup = pending_in_a_backup(cluster)
    assert running(cluster, number) == {("n3", 1)}
    restore(cluster, backup)
    cluster.server.call(OPERATOR, "POST", "/v1/remediation/pause")
    cluster.hosts["n3"].cut = True
    cluster.wait(20)
    assert "n3 may be running it" in cluster.job(number)["reason"]
    fresh = cluster.submit()
    cluster.wait(1)
    assert (running(cluster, number), len(running(cluster, fresh))) == ({("n3", 1)}, 1)
    cluster.hosts["n3"].cut = False
    cluster.wait(2)
    assert (cluster.job(number)["nodes"], cluster.node("n3")["slots_used"]) == (["n3"], 1)
    cluster.finish(number)
    cluster.flow()
    assert (cluster.job(number)["state"], cluster.job(number)["attempts"]) == ("completed", 1)


@pytest.mark.parametrize("spec", [{"nodes": 2}, {"checkpoint": {"writable": ["/shared"]}}])
def test_an_attempt_that_cannot_be_taken_up_is_gone_before_the_next_begins(cluster, spec):
    number, backup = pending_in_a_backup(cluster, **spec)
    assert {attempt for _, attempt in running(cluster, number)} == {1}
    used = set(cluster.hosts["filer"].paths)
    watch_for_a_second_attempt(cluster, number)
    restore(cluster, backup)
    cluster.wait(3)
    assert {attempt for _, attempt in running(cluster, number)} == {2}
    assert len(cluster.hosts["filer"].paths - used) == ("checkpoint" in spec)


def test_a_job_that_moved_after_the_backup_is_not_started_on_its_old_node(cluster):
    number = cluster.submit()
    cluster.flow()
    backup = back_up(cluster)
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n1", reason="it reboots")
    cluster.hosts["n1"].boot()
    cluster.wait(1)
    assert running(cluster, number) == {("n2", 2)}
    watch_for_a_second_attempt(cluster, number)
    restore(cluster, backup)
    cluster.wait(3)
    assert (running(cluster, number), cluster.job(number)["nodes"]) == ({("n2", 2)}, ["n2"])


def test_a_fence_ends_the_wait_for_a_dead_node_and_a_restart_does_not(cluster):
    number, backup = pending_in_a_backup(cluster)
    cluster.hosts["n3"].power_off()
    restore(cluster, backup)
    cluster.server.call(OPERATOR, "POST", "/v1/remediation/pause")
    cluster.server.restart()
    cluster.wait(15)
    assert cluster.job(number)["state"] == "pending"
    cluster.server.call(OPERATOR, "POST", "/v1/nodes/fence", nodes="n3")
    cluster.wait(1)
    assert running(cluster, number) == {("n1", 1)}


@pytest.mark.parametrize("on_a_new_host", [False, True])
@pytest.mark.parametrize("jobs_before", [0, 1])
def test_no_id_is_given_out_twice_however_often_a_backup_is_restored(cluster, on_a_new_host, jobs_before):
    given = [cluster.submit() for _ in range(jobs_before)]
    backup = back_up(cluster)
    for _ in range(3):
        first = cluster.submit(array=list(range(50 if on_a_new_host else 5000)))
        given += range(first, first + cluster.job(first)["array_size"])
        cluster.clock.uptime += 1
        restore(cluster, backup, on_a_new_host=on_a_new_host)
    assert given == sorted(set(given))


def test_a_backup_by_the_first_release_is_known_as_one(tmp_path):
    released().run_python(
        """
import sys
from ansible_collections.nodemend.hpc.files.server import database
db = database.connect(sys.argv[1])
db.execute("INSERT INTO settings VALUES ('next_job', 2)")
db.execute("INSERT INTO submissions VALUES (1, 1, 'a', 1, NULL, 77, '{}', '{}', 'null', '[]')")
db.execute("INSERT INTO jobs VALUES (1, 1, 'a', 'pending', NULL, '{}')")
database.back_up(sys.argv[1], sys.argv[2])
""",
        tmp_path / "live",
        tmp_path / "nodemend.db",
    )
    marks = [
        database.connect(str(path)).execute("SELECT * FROM settings").fetchall()
        for path in (tmp_path, tmp_path / "live")
    ]
    assert [[row["key"] for row in rows] for rows in marks] == [["backup"], []]


@pytest.mark.sqlite
@pytest.mark.parametrize("name", ["jobs", "jobs_by_state", "nodes"])
def test_a_damaged_database_is_not_backed_up(cluster, name):
    cluster.submit()
    (page,) = cluster.server.db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (name,)).fetchone()
    cluster.server.crash()
    with open(Path(cluster.server.config.state_dir, "nodemend.db"), "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 100)
    with pytest.raises(NodemendError, match="cannot back up"):
        back_up(cluster)
    assert not list(cluster.server.root.glob("backup*"))


@pytest.mark.sqlite
@pytest.mark.parametrize("content", [b"", b"\0" * 8192, None])
def test_an_empty_or_missing_database_is_no_new_cluster(cluster, content):
    cluster.submit()
    cluster.server.crash()
    path = Path(cluster.server.config.state_dir, "nodemend.db")
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(NodemendError, match="restore a backup"):
        cluster.server.start()
    with pytest.raises(NodemendError, match="cannot back up"):
        back_up(cluster)


def test_the_results_of_a_job_that_the_backup_lacks_stay_on_its_node(cluster):
    backup, number = back_up(cluster), cluster.submit()
    restore(cluster, backup)
    for _ in range(2):
        with pytest.raises(Refused, match="wait in its scratch directory") as refusal:
            cluster.server.call("n1", "PUT", "/v1/agent/attempts/{}/results/{}", f"{number}.1", "0" * 64, size=1)
        assert refusal.value.status == 503
    assert len(cluster.server.call(OPERATOR, "GET", "/v1/events", kind="results_waiting")) == 1


def test_a_job_that_the_backup_lacks_is_named_with_its_node_once(cluster):
    backup, number = back_up(cluster), cluster.submit(nodelist="n2")
    cluster.wait(1)
    restore(cluster, backup)
    cluster.wait(3)
    (event,) = cluster.server.call(OPERATOR, "GET", "/v1/events", kind="unknown_job")
    assert (event["node"], f"job {number}," in event["message"]) == ("n2", True)


@pytest.mark.sqlite
def test_a_backup_that_was_damaged_since_is_refused(cluster):
    (page,) = cluster.server.db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'attempts'").fetchone()
    with open(backup := back_up(cluster), "r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 100)
    with pytest.raises(NodemendError, match="damaged"):
        restore(cluster, backup)
