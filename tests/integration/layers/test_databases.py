"""A job shares an SQLite database with another writer. SQLite itself says which rows are left."""

import contextlib
import os
import sqlite3
import subprocess

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import temporary_databases
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.unit.delivery.rig import USER, as_user, sh, snapshot
from tests.waiting import wait_for

PROGRAM = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for line in sys.argv[2:] or sys.stdin:
    os._exit(0) if line == "vanish" else print(database.execute(line).fetchall(), flush=True)
database.close()
"""
SPILL = "'PRAGMA cache_size=1' BEGIN 'INSERT INTO t VALUES (zeroblob(999999))'"


class Shared:
    """The database `db`, with the row `old`, in one of the places that a job can write to."""

    def __init__(self, node, place, mode):
        self.node, self.top = node, node.home if place == "copy" else node.outside
        self._options = {"shared": [self.top]} if place == "shared" else {}
        (node.top / "sql.py").write_text(PROGRAM)
        self.sql = f"/usr/bin/python3 {node.top}/sql.py {self.top}/db"
        sh(self.top, f"{self.sql} 'PRAGMA journal_mode={mode}' 'CREATE TABLE t (n)' {insert('old')}")

    def job(self, statements):
        return self.node.start(f"{self.sql} {statements}", **self._options)

    @contextlib.contextmanager
    def held_open(self):
        """By a plain program. Yields a function that has it run a statement."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(self.sql.split(), user=USER, group=USER, **pipes) as program:
            yield lambda statement: print(statement, file=program.stdin, flush=True) or program.stdout.readline()
        assert not program.returncode

    def rows(self, name="db"):
        def query():
            with contextlib.closing(sqlite3.connect(self.top / name)) as database:
                assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                return [row for (row,) in database.execute("SELECT n FROM t")]

        return as_user(query)

    def expect_beside(self, attempt):
        done, files = attempt.end(), snapshot(self.top)
        assert done.beside == [f"{self.top}/db.job-{attempt.id}"]
        assert bool(done.failure()) == (self.top != self.node.home)
        assert (attempt.deliver().notes(), snapshot(self.top)) == (done.notes(), files)
        return f"db.job-{attempt.id}"


def insert(word):
    return f"\"INSERT INTO t VALUES ('{word}')\""


@pytest.mark.parametrize("place", ["layer", "copy", "shared"])
@pytest.mark.parametrize("ends", [("", "vanish"), ("vanish", ""), ("vanish", "vanish")], ids=str)
def test_a_log_that_one_job_leaves_is_never_paired_with_the_database_of_another(node, place, ends):
    shared = Shared(node, place, "WAL")
    first, second = (shared.job(f"{insert(word)} {end}") for word, end in zip(("first", "second"), ends, strict=True))
    assert first.end().notes() == []
    beside = shared.expect_beside(second)
    assert (shared.rows(), shared.rows(beside)) == (["old", "first"], ["old", "second"])


def test_the_journal_of_a_job_that_was_killed_does_not_undo_the_rows_of_another(node):
    shared = Shared(node, "layer", "DELETE")
    killed = shared.job(f"{insert('job')} {SPILL} vanish")
    sh(shared.top, f"{shared.sql} {insert('plain')}")
    beside = shared.expect_beside(killed)
    assert (shared.rows(), shared.rows(beside)) == (["old", "plain"], ["old", "job"])


@pytest.mark.parametrize(("mode", "begin", "end"), [("WAL", "", ""), ("DELETE", "BEGIN IMMEDIATE", "COMMIT")])
def test_a_database_is_not_taken_from_under_a_program_that_is_using_it(node, mode, begin, end):
    shared = Shared(node, "layer", mode)
    with shared.held_open() as run:
        run("INSERT INTO t VALUES ('early')")
        job = shared.job(insert("job"))
        run(begin)
        beside = shared.expect_beside(job)
        run("INSERT INTO t VALUES ('late')")
        run(end)
    assert (shared.rows(), shared.rows(beside)) == (["old", "early", "late"], ["old", "early", "job"])


def test_a_job_that_only_reads_leaves_a_database_to_the_program_that_has_it_open(node):
    shared = Shared(node, "layer", "WAL")
    with shared.held_open() as run:
        run("SELECT n FROM t")
        assert shared.job("'SELECT n FROM t'").end().notes() == []
        run("INSERT INTO t VALUES ('late')")
        assert shared.rows() == ["old", "late"]


@pytest.mark.parametrize("place", ["layer", "copy"])
def test_jobs_that_take_turns_all_add_their_rows(node, place):
    shared = Shared(node, place, "WAL")
    for word, end in (("a", "vanish"), ("b", "vanish"), ("c", "")):
        assert shared.job(f"{insert(word)} {end}").end().notes() == []
    assert (os.listdir(shared.top), shared.rows()) == (["db"], ["old", "a", "b", "c"])


@pytest.mark.parametrize(
    ("place", "mode", "statement", "refused"),
    [
        ("/tmp", "DELETE", "INSERT INTO t VALUES (1)", True),
        ("/dev/shm", "WAL", "SELECT n FROM t", True),
        ("/tmp", "DELETE", "SELECT n FROM t", False),
        ("../user", "WAL", "INSERT INTO t VALUES (1)", False),
    ],
)
def test_a_job_is_not_saved_while_it_writes_to_a_database_in_a_temporary_directory(
    node, place, mode, statement, refused
):
    shared = Shared(node, "layer", mode)
    attempt = node.start(f"cp ../outside/db {place}")
    program = shared.sql.replace(str(shared.top), place)
    attempt.sh(f"exec > answer 2>&1; {{ sleep 0.1; echo '{statement}'; sleep 99; }} | {program} &")
    wait_for(lambda: attempt.sh("cat answer || true").startswith("["), "the answer")
    with pytest.raises(NodemendError, match=f"the database {place}/db") if refused else contextlib.nullcontext():
        temporary_databases.refuse(attempt.job.enclosure)
