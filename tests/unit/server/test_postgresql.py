"""What is new with PostgreSQL: the lease, the move, and the values that it takes otherwise than SQLite."""

import dataclasses
import secrets
import shutil
import sqlite3
import time
from contextlib import closing

import pytest
from ansible_collections.nodemend.hpc.files.server.store import database, lease, moving
from ansible_collections.nodemend.hpc.files.server.store.lease import LeaderConnection
from ansible_collections.nodemend.hpc.files.server.store.postgresql import Connection
from ansible_collections.nodemend.hpc.files.server.store.settings import PostgreSQL, Storage
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Unreachable

from tests import postgresql
from tests.in_process import ALICE, OPERATOR, MadeUpClock, Server
from tests.integration.loopback import write_certificate
from tests.released import released
from tests.unit.server import machine
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

AT_A_LOGIN_HOST = dataclasses.replace(ALICE, by="ticket")


@pytest.fixture
def storage(tmp_path):
    return Storage(state_dir=str(tmp_path / "state"), database=PostgreSQL(**postgresql.shared().new_database()))


@pytest.fixture
def on_postgresql(monkeypatch):
    monkeypatch.setattr(postgresql, "EVERYWHERE", True)


def server(storage, seconds=8):
    db = LeaderConnection(dataclasses.replace(storage.database, lease=seconds))
    db.prepare(storage)
    return db


def lapse(storage):
    with closing(Connection(storage.database)) as db:
        db.run("UPDATE lease SET expires = '-infinity'")


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        kept = set(tables) - {"settings", "sqlite_sequence"}
        return {table: sorted(db.execute(f"SELECT * FROM {table}"), key=repr) for table in kept}


def test_the_promises_hold_in_a_short_run_of_the_state_machine(on_postgresql):
    machine.run(2, 1, steps=200)


def test_a_leader_that_froze_while_it_committed_is_replaced_and_its_changes_are_gone(storage):
    old, new = server(storage, 2), server(storage)
    assert (old.take("old"), new.take("new")) == (True, False)
    old.execute("BEGIN IMMEDIATE")
    old.execute("INSERT INTO nodes VALUES ('n1', 'old')")
    assert lease.renew(old, old.epoch, 2)
    time.sleep(2)
    assert new.take("new")
    assert new.epoch > old.epoch
    with pytest.raises(Unreachable):
        old.run("COMMIT")
    assert new.execute("SELECT * FROM nodes").fetchall() == []


def test_no_commit_passes_under_an_earlier_epoch_though_its_session_lives(storage):
    old, new = server(storage), server(storage)
    assert old.take("old")
    old.run("SET application_name = 'out of sight'")
    lapse(storage)
    assert new.take("new")
    old.execute("BEGIN IMMEDIATE")
    old.execute("INSERT INTO nodes VALUES ('n1', 'old')")
    with pytest.raises(Unreachable, match="taken over"):
        old.commit()
    old.close()
    assert (new.execute("SELECT * FROM nodes").fetchall(), lease.leader(new)) == ([], "new")


def test_an_older_release_takes_no_lease_but_can_take_a_backup(storage, tmp_path):
    schema = shutil.copytree(database.SCHEMA, tmp_path / "schema")
    (schema / "999_later.sql").write_text("CREATE TABLE later (user TEXT);\nINSERT INTO later VALUES ('kept');")
    (db := server(storage)).migrate(schema)
    with pytest.raises(NodemendError, match="a newer release"):
        db.take("old")
    assert lease.leader(db) is None
    storage.back_up(str(tmp_path / "backup"))
    assert contents(tmp_path / "backup")["later"] == [("kept",)]


def test_a_cluster_moves_whole_under_its_jobs_and_a_backup_holds_the_same(storage, tmp_path, monkeypatch):
    monkeypatch.setattr(postgresql, "EVERYWHERE", False)
    cluster = Cluster(head := Server(tmp_path, clock := MadeUpClock(), HOSTS, **SETTINGS), clock)
    ended, running = cluster.submit(array=[1, 5]), cluster.submit(checkpoint={"every": 10}, name="ü\\N\t")
    cluster.wait(20)
    cluster.finish(ended)
    cluster.wait(1)
    head.app.store.execute("INSERT INTO output VALUES (1, 1, 0, ?)", (bytes(range(256)),))
    head.app.store.execute("INSERT INTO measurements VALUES ('n1', 'k', 0.1, 1e-300, '[]')")
    token = head.call(AT_A_LOGIN_HOST, "POST", "/v1/tokens")["id"]
    head.app.store.execute("DELETE FROM tokens")
    head.app.store.commit()
    head.db.close()
    (tmp_path / "state/transfers/1-file").write_text("input")
    (tmp_path / "shared").mkdir()
    head.config = dataclasses.replace(
        head.config, database=storage.database, url="https://a", shared_dir=str(tmp_path / "shared")
    )
    with pytest.raises(NodemendError, match="move"):
        head.start()

    moving.move(head.config, None, replace=False)
    head.config.back_up(str(tmp_path / "backup"))
    assert contents(tmp_path / "backup") == contents(tmp_path / "state/nodemend.db.moved")
    assert (tmp_path / "shared/transfers/1-file").read_text() == "input"
    with pytest.raises(NodemendError, match="holds a cluster"):
        moving.move(head.config, str(tmp_path / "backup"), replace=False)

    head.start()
    with pytest.raises(NodemendError, match="stop all servers"):
        moving.erase(head.config)
    cluster.wait(5)
    cluster.finish(running)
    cluster.wait(10)
    assert (cluster.job(running)["state"], cluster.job(running)["attempts"]) == ("completed", 1)
    assert (cluster.submit(), head.call(AT_A_LOGIN_HOST, "POST", "/v1/tokens")["id"]) == (running + 1, token + 1)

    head.crash()
    moving.erase(head.config)
    with pytest.raises(NodemendError, match="empty; check its name, restore a backup"):
        head.start()


@pytest.mark.parametrize("text", ["a\0b", "\udcff", "\\u0000", "'?\\", "\U0001f600" * 5], ids=ascii)
def test_no_text_of_a_user_ends_a_transaction(on_postgresql, cluster, text):
    for spec in ({"command": [text]}, {"name": text}, {"key": text}, {"environment": {"A": text}}):
        try:
            number = cluster.submit(array=[1, 2], **spec)
        except (NodemendError, ValueError):
            continue
        cluster.wait(1)
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", number)
        cluster.wait(1)
    assert cluster.job(cluster.submit())


def test_no_name_of_a_fault_is_too_long_for_an_index(on_postgresql, cluster):
    cluster.hosts["n1"].faults.append(secrets.token_hex(5000))
    cluster.wait(2)
    assert cluster.server.call(OPERATOR, "GET", "/v1/events", kind="repair_started")


def test_the_connection_is_verified_unless_the_url_says_otherwise(storage, tmp_path):
    settings = storage.database
    write_certificate(tmp_path)
    for wrong in ({"ca": None}, {"ca": str(tmp_path / "ca.pem")}):
        with pytest.raises(NodemendError, match="certificate"):
            Connection(dataclasses.replace(settings, **wrong))
    by_another_name = settings.url.replace("127.0.0.1", "db.invalid") + "?hostaddr=127.0.0.1"
    with pytest.raises(NodemendError, match="does not match host name"):
        Connection(dataclasses.replace(settings, url=by_another_name))
    Connection(dataclasses.replace(settings, ca=None, url=f"{settings.url}?sslmode=disable")).close()


@pytest.mark.parametrize("url", ["postgresql://a:secret@db/x", "postgresql://db/x?pass%77ord=secret", "secret"])
def test_a_url_with_a_password_is_refused_and_not_shown(url):
    with pytest.raises(NodemendError) as refusal:
        PostgreSQL(url)
    assert "secret" not in str(refusal.value)


def test_a_database_of_the_first_release_moves_too(storage, tmp_path):
    released().run_python(
        """
import sys
from ansible_collections.nodemend.hpc.files.server import database
db = database.connect(sys.argv[1])
db.execute("INSERT INTO settings VALUES ('next_job', 2)")
db.execute("INSERT INTO submissions VALUES (1, 1, 'a', 1, NULL, 77, '{\\"name\\":\\"old\\"}', '{}', 'null', '[]')")
db.execute("INSERT INTO jobs VALUES (1, 1, 'a', 'pending', NULL, '{}')")
db.execute("INSERT INTO job_storage VALUES (1, 'a', 1, 0, 9e999, '{}')")
db.execute("INSERT INTO archives VALUES (7, 'a', 'sum', 3, 1, 1, 'n1', 1, 0, 5)")
""",
        storage.state_dir,
    )
    moving.move(storage, None, replace=False)
    storage.back_up(str(tmp_path / "backup"))
    assert (kept := contents(tmp_path / "backup")) == contents(tmp_path / "state/nodemend.db.moved")
    assert kept["jobs"] == [(1, 1, "a", "pending", None, "{}", "old")]
