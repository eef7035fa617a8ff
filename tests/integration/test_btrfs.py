"""The BTRFS modules, on a real file system in an image."""

import os
import shutil
import subprocess
import time

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs, snapshots

from tests.modules import run_module


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    if os.geteuid() or not shutil.which("mkfs.btrfs"):
        pytest.skip("mounting an image needs root and btrfs-progs")
    image, point = tmp_path_factory.mktemp("image") / "btrfs.img", tmp_path_factory.mktemp("btrfs")
    subprocess.run(["truncate", "--size=256M", image], check=True)
    subprocess.run(["mkfs.btrfs", image], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop,noatime", image, point], check=True)
    yield point
    subprocess.run(["umount", "--recursive", point], check=True)


@pytest.fixture
def top(mounted, tmp_path):
    directory = mounted / tmp_path.name
    directory.mkdir()
    return directory


@pytest.fixture
def work(top):
    btrfs.create(str(top / "work"))
    (top / "work/data").write_text("first")
    return top / "work"


def run(module, **arguments):
    return run_module(f"btrfs_{module}", **arguments)


def converge(module, directory, **arguments):
    """Check, real, check, real: only the first real run changes anything, and the check foretells it."""
    before = sorted(directory.rglob("*"))
    foretold = run(module, check_mode=True, **arguments)
    assert sorted(directory.rglob("*")) == before
    results = [foretold, *(run(module, check_mode=mode, **arguments) for mode in (False, True, False))]
    assert [result.get("changed", result) for result in results] == [True, True, False, False]
    assert foretold["deleted"] == results[1]["deleted"]
    return results[1]


def names(directory):
    return sorted(os.listdir(directory))


def test_subvolume_is_created_and_deleted(top):
    path = top / "a $name\nwith -odd é text"
    converge("subvolume", top, path=path, owner="nobody", mode="0750")
    assert (path.owner(), path.stat().st_mode & 0o777) == ("nobody", 0o750)
    subprocess.run(["btrfs", "subvolume", "show", path], check=True, capture_output=True)
    (path / "file").touch()
    assert converge("subvolume", top, path=path, state="absent")["deleted"] == [str(path)]
    assert names(top) == []


@pytest.mark.parametrize("name", ["directory", "link", "link/"])
def test_only_a_subvolume_is_deleted(top, work, name):
    (top / "directory").mkdir()
    (top / "link").symlink_to(work)
    assert "is not a BTRFS subvolume" in run("subvolume", path=f"{top}/{name}", state="absent")["msg"]
    assert names(top) == ["directory", "link", "work"]


def test_bad_paths_get_one_line(top):
    assert run("subvolume", path="", state="absent")["msg"] == "'' is not an absolute path"
    assert "not on a BTRFS file system" in run("subvolume", path="/proc/new", check_mode=True)["msg"]
    assert "No such file or directory" in run("subvolume", path=top / "no/parent")["msg"]
    assert "longer than 255 bytes" in run("subvolume", path=top / ("x" * 5000))["msg"]


def test_nested_subvolumes_are_never_lost_in_silence(top, work):
    (work / "deep").mkdir()
    for number in range(300):  # More than the kernel lists at once.
        btrfs.create(f"{work}/deep/{number}")
    assert "would leave out" in run("snapshot", source=work, path=top / "copy")["msg"]
    assert "set recursive" in run("subvolume", path=work, state="absent")["msg"]
    assert run("snapshot", source=work, path=top / "copy", skip_nested=True)["changed"]
    assert len(run("subvolume", path=work, state="absent", recursive=True)["deleted"]) == 301
    assert names(top) == ["copy"]


def test_deleting_never_crosses_a_mount(top, work):
    btrfs.create(f"{work}/inner")
    btrfs.create(f"{top}/other")
    btrfs.create(f"{top}/other/precious")
    subprocess.run(["mount", "--bind", top / "other", work / "inner"], check=True)
    assert "is mounted over" in run("subvolume", path=work, state="absent", recursive=True)["msg"]
    assert names(top / "other") == ["precious"]


def test_snapshot_is_read_only_and_keeps_its_instant(top, work):
    converge("snapshot", top, source=work, path=top / "monday")
    (work / "data").write_text("second")
    assert (top / "monday/data").read_text() == "first"
    with pytest.raises(OSError, match="Read-only"):
        (top / "monday/data").write_text("third")
    converge("snapshot", top, path=top / "monday", state="absent")


def test_snapshot_neither_nests_in_nor_removes_something_else(top, work):
    (top / "directory").mkdir()
    assert "is not a read-only snapshot of" in run("snapshot", source=work, path=top / "directory")["msg"]
    assert "is a writable subvolume" in run("snapshot", path=work, state="absent")["msg"]
    assert "at least 1" in run("snapshot", source=work, path=top / "new", keep=0)["msg"]
    assert (names(top), names(top / "directory")) == (["directory", "work"], [])


def test_retention_deletes_only_the_oldest_snapshots_of_the_source(top, work):
    btrfs.create(f"{top}/other")
    btrfs.snapshot(f"{top}/other", f"{top}/of-other")
    btrfs.snapshot(str(work), f"{top}/fork", read_only=False)
    for name in "zyx":
        btrfs.snapshot(str(work), f"{top}/{name}")
    assert not run("snapshot", source=work, path=top / "x", keep=1, older_than="1h")["changed"]
    result = converge("snapshot", top, source=work, path=top / "new", keep=2)
    assert result["deleted"] == [f"{top}/y", f"{top}/z"]
    assert names(top) == ["fork", "new", "of-other", "other", "work", "x"]


def test_retention_by_age(top, work, monkeypatch):
    for name in "abc":
        btrfs.snapshot(str(work), f"{top}/{name}")
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    plan = snapshots.plan_take(str(work), f"{top}/c", keep=2, older_than=3600, skip_nested=False)
    assert plan.delete == [f"{top}/a"]


def test_restore_sets_the_newer_files_aside(top, work):
    btrfs.snapshot(str(work), f"{top}/monday")
    (work / "data").write_text("second")
    aside = converge("snapshot", top, source=work, path=top / "monday", state="restored")["set_aside"]
    assert ((work / "data").read_text(), (top / aside / "data").read_text()) == ("first", "second")

    (work / "data").write_text("third")
    assert run("snapshot", source=work, path=top / "monday", state="restored")["changed"]
    assert (work / "data").read_text() == "first"
    assert run("snapshot", source=work, path=top / "tuesday", keep=1)["deleted"] == [f"{top}/monday"]


def test_restore_to_a_new_path_and_with_swapped_arguments(top, work):
    btrfs.snapshot(str(work), f"{top}/monday")
    assert "is a writable subvolume" in run("snapshot", source=top / "monday", path=work, state="restored")["msg"]
    converge("snapshot", top, source=top / "again", path=top / "monday", state="restored")
    (top / "again/more").write_text("writable")
    assert names(top / "again") == ["data", "more"]
