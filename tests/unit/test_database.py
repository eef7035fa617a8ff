import shutil

import pytest
from ansible_collections.nodemend.hpc.files.server.store import database
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError


@pytest.fixture
def schema(tmp_path):
    db = database.connect(tmp_path / "state")
    db.execute("INSERT INTO settings VALUES ('kept', '1')")
    db.close()
    return shutil.copytree(database.SCHEMA, tmp_path / "schema")


def test_a_migration_keeps_the_data_and_an_older_release_then_refuses_the_database(schema, tmp_path):
    (schema / "900_later.sql").write_text("ALTER TABLE settings ADD COLUMN note TEXT DEFAULT 'new';")
    db = database.connect(tmp_path / "state", schema)
    assert tuple(db.execute("SELECT value, note FROM settings WHERE key = 'kept'").fetchone()) == ("1", "new")
    assert db.execute("PRAGMA user_version").fetchone()[0] == len(list(schema.iterdir()))
    with pytest.raises(NodemendError, match="a newer release"):
        database.connect(tmp_path / "state")


def test_a_failed_migration_changes_nothing(schema, tmp_path):
    (schema / "900_broken.sql").write_text("DELETE FROM settings; DROP TABLE nowhere;")
    with pytest.raises(NodemendError, match="nowhere"):
        database.connect(tmp_path / "state", schema)
    assert database.connect(tmp_path / "state").execute("SELECT 1 FROM settings WHERE key = 'kept'").fetchone()


def test_a_backup_overwrites_nothing_and_invents_no_database(schema, tmp_path):
    (tmp_path / "precious").write_text("kept")
    with pytest.raises(NodemendError, match="exists"):
        database.back_up(tmp_path / "state", tmp_path / "precious")
    with pytest.raises(NodemendError, match="cannot back up"):
        database.back_up(tmp_path, tmp_path / "copy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["precious", "schema", "state"]
