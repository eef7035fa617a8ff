"""A job is restored only beside the files that it had open at its checkpoint."""

import os

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import outside_files
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback


def checkpoint(path, *, log=False, writable=(), after_the_thaw=lambda: None):
    glanced = outside_files.glance({str(path): log}, writable)
    after_the_thaw()
    return outside_files.fingerprints(glanced, {}, lambda _: None)[0]


def append(path):
    with path.open("a") as file:
        file.write("more\n")


def rewrite(path, text):
    before = path.stat()
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_text("first\n")
    return tmp_path / "file"


def test_a_file_is_known_by_its_content(path):
    expected = checkpoint(path)
    for text in ("other\n", "first\nmore\n"):
        rewrite(path, text)
        with pytest.raises(Setback, match="file differs"):
            outside_files.verify(expected, [])
    rewrite(path, "first\n")
    outside_files.verify(expected, [])


@pytest.mark.parametrize("log", [True, False])
def test_a_file_under_writable_may_grow_at_any_time_and_nothing_else(path, log):
    writable = [str(path.parent)]
    expected = checkpoint(path, log=log, writable=writable, after_the_thaw=lambda: append(path))
    append(path)
    outside_files.verify(expected, writable)
    for text in ("", "other\nmore\nmore\n"):
        rewrite(path, text)
        with pytest.raises(Setback, match="file differs"):
            outside_files.verify(expected, writable)


@pytest.mark.parametrize("text", ["other\n", "other\nand longer\n"])
def test_a_file_that_changes_after_the_thaw_is_not_taken_for_the_jobs(path, text):
    with pytest.raises(Setback, match="changed during the checkpoint"):
        checkpoint(path, writable=[str(path.parent)], after_the_thaw=lambda: rewrite(path, text))


def test_a_checkpoint_that_knows_only_sizes_takes_a_log_that_has_grown(path):
    append(path)
    outside_files.verify({str(path): "6 bytes"}, [str(path.parent)])
    with pytest.raises(Setback, match="file differs"):
        outside_files.verify({str(path): "6 bytes"}, [])
