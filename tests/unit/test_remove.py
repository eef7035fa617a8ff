"""Tree removal on real trees."""

import os
import resource
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.remove import prune, remove_tree
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

NAMES = st.sampled_from(["a", "b", "keep", "-rf", " ", "\n", "\udcff"])
LEAVES = st.sampled_from(["file", "link to a file", "link to a directory", "hard link", "pipe"])
TREES = st.dictionaries(
    NAMES, st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner, max_size=4), max_leaves=12)
)


def plant(directory, tree, outside):
    directory.mkdir()
    for name, what in tree.items():
        path = directory / name
        if isinstance(what, dict):
            plant(path, what, outside)
        elif what == "file":
            path.write_text("data")
        elif what == "hard link":
            path.hardlink_to(outside / "a")
        elif what == "pipe":
            os.mkfifo(path)
        else:
            path.symlink_to(outside if what == "link to a directory" else outside / "a")


def listing(top):
    """Every name below `top`, through no link."""
    return {Path(where, name).relative_to(top) for where, folders, files in os.walk(top) for name in folders + files}


def make_outside(base):
    """It has the same names as the trees, so a walk that strayed into it would find what it came for."""
    plant(base / "outside", {"a": "file", "b": {"a": "file", "b": "file"}, "-rf": "file", " ": "file"}, None)
    return base / "outside", listing(base / "outside")


def not_keep(name, _):
    return name != "keep"


@seeded(40)
@given(TREES)
def test_exactly_the_plan_goes(tree):
    with tempfile.TemporaryDirectory() as name:
        outside, precious = make_outside(Path(name))
        plant(root := Path(name, "root"), tree, outside)
        before = listing(root)
        kept = {path for path in before if "keep" in path.parts}
        kept |= {parent for path in kept for parent in path.parents if parent.parts}

        foretold = prune(str(root), take=not_keep, enter=not_keep, dry_run=True)
        assert listing(root) == before
        done = prune(str(root), take=not_keep, enter=not_keep)
        assert (listing(root), listing(outside)) == (kept, precious)
        assert done == foretold
        assert done.files + done.directories == len(before - kept)


@seeded(80)
@given(TREES, st.integers(0, 6), st.integers(0, 20))
def test_a_directory_swapped_for_a_link_in_mid_cleanup_leads_nowhere(tree, moment, which):
    """The swap falls between the look at an entry and the act on it, the worst moment."""
    with tempfile.TemporaryDirectory() as name:
        outside, precious = make_outside(Path(name))
        plant(root := Path(name, "root"), {"b": tree}, outside)
        calls = iter(range(10**6))

        def swap_once(*_):
            folders = sorted(
                path for path in listing(root) if (root / path).is_dir() and not (root / path).is_symlink()
            )
            if next(calls) == moment and folders:
                victim = root / folders[which % len(folders)]
                victim.rename(Path(name, "aside"))
                victim.symlink_to(outside)
            return True

        prune(str(root), take=swap_once, enter=swap_once)
        assert listing(outside) == precious


def make_deep(top, levels):
    top.mkdir()
    here = os.open(top, os.O_RDONLY)
    for _ in range(levels):
        os.mkdir("deeper", dir_fd=here)
        os.close(os.open("file", os.O_CREAT, dir_fd=here))
        above, here = here, os.open("deeper", os.O_RDONLY, dir_fd=here)
        os.close(above)
    os.close(here)


def test_a_tree_5000_levels_deep_goes_with_few_descriptors(tmp_path):
    make_deep(tmp_path / "top", 5000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 128, limits[1]))
    try:
        freed = remove_tree(str(tmp_path / "top"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert (freed.files, freed.directories, freed.errors, os.listdir(tmp_path)) == (5000, 5001, [], [])


def test_the_way_back_up_is_checked_when_a_deep_directory_was_moved_away(tmp_path):
    outside, precious = make_outside(tmp_path)
    make_deep(tmp_path / "top", 80)
    entered = iter(range(10**6))

    def move_once(*_):
        if next(entered) == 70:
            (tmp_path / "top/deeper/deeper").rename(outside / "deeper")
        return True

    freed = prune(str(tmp_path / "top"), enter=move_once)
    assert "moved during the cleanup" in freed.errors[0]
    assert listing(outside) == precious | {Path("deeper")}


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_files(tmp_path):
    """Hard links, which are the quickest to make."""

    def peak(count):
        (top := tmp_path / str(count)).mkdir()
        (top / "0").touch()
        for number in range(1, count):
            os.link(f"{top}/0", f"{top}/{number}")
        tracemalloc.start()
        try:
            assert remove_tree(str(top)).files == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(40_000) < 1.2 * peak(17_000)


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting needs root")
def test_a_bind_mount_of_the_same_file_system_is_not_entered(tmp_path):
    outside, precious = make_outside(tmp_path)
    plant(tmp_path / "top", {"a": "file", "b": {}}, outside)
    subprocess.run(["mount", "--bind", outside, tmp_path / "top/b"], check=True)
    try:
        freed = remove_tree(str(tmp_path / "top"))
    finally:
        subprocess.run(["umount", tmp_path / "top/b"], check=True)
    assert (freed.files, freed.errors) == (1, [f"{tmp_path}/top/b: another file system is mounted here"])
    assert listing(outside) == precious


def test_without_root_a_users_own_locked_directories_go():
    uid = os.geteuid() or 4242
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, uid, -1)
        before = os.geteuid()
        os.seteuid(uid)
        try:
            plant(top := Path(name, "top"), {"a": {"a": "file"}, "b": {"a": "file"}}, None)
            (top / "a").chmod(0)
            (top / "b").chmod(0o555)
            freed = remove_tree(str(top))
        finally:
            os.seteuid(before)
        assert (freed.errors, os.listdir(name)) == ([], [])
