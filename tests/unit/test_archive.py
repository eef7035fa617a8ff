"""The archive of inputs and results, and where its files may and may not go."""

import contextlib
import io
import json
import os
import stat
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.common.transfer import archive, contents
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from tests.unit.delivery.rig import receive

FILE, DIRECTORY, LINK = stat.S_IFREG | 0o644, stat.S_IFDIR | 0o755, stat.S_IFLNK | 0o777


def entry(name, mode=FILE, data=b"", was=None, **more):
    return json.dumps([name, mode, len(data), 0, was, *([more] if more else [])]).encode() + b"\n" + data


def unpack(data, root):
    return list(archive.unpack(io.BytesIO(data), str(root)))


def packed(path):
    return b"".join(archive.pack(*contents.inputs(str(path))))


def tree(root):
    found = {}
    for path in root.rglob("*"):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path.relative_to(root)] = (status.st_mode, content, content is not False and status.st_mtime_ns)
    return found


def test_names_bytes_modes_links_and_times_survive(tmp_path):
    source = tmp_path / "source"
    (source / "empty dir").mkdir(parents=True)
    for name in ("line\nbreak", "-rf", "résumé", os.fsdecode(b"latin-\xe9"), "$(x)\\", "x" * 255):
        (source / name).write_bytes(os.fsencode(name) * 9000)
    (source / "empty").touch(0o400)
    (source / "dangling").symlink_to("../nowhere")
    unpack(packed(source), tmp_path / "copy")
    assert tree(tmp_path / "copy") == tree(source)


def test_no_file_arrives_setuid(tmp_path):
    unpack(entry("tool", stat.S_IFREG | 0o6755), tmp_path)
    assert stat.S_IMODE((tmp_path / "tool").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    "data",
    [
        entry("../escaped"),
        entry("/escaped"),
        entry("a", DIRECTORY) + entry("a/../../escaped"),
        entry("..", DIRECTORY) + entry("../escaped"),
        entry("a", LINK, b"..") + entry("a/escaped"),
        entry("a", LINK, b"..") + entry("a", DIRECTORY) + entry("a/escaped"),
        entry("a", DIRECTORY) + entry("a", LINK, b"..") + entry("a/escaped"),
        entry("a", LINK, b"../escaped") + entry("a"),
        entry("device", stat.S_IFCHR | 0o666),
        entry("short", data=b"abc")[:-1],
        b"[" * 100_000,
        entry("a", link="../outside"),
        entry("a", LINK, b"..") + entry("b", link="a"),
        entry("a", extended={"security.capability": "00"}),
        entry("a", extended={"system.posix_acl_access": "00"}),
        entry("a", group="root"),
    ],
    ids=range(16),
)
def test_an_archive_that_reaches_outside_or_is_broken_is_refused(tmp_path, data):
    with pytest.raises((NodemendError, OSError)):
        unpack(data, tmp_path / "root")
    assert os.listdir(tmp_path) == ["root"]


names = st.lists(st.sampled_from(["a", "b", "..", ".", "", "\0", "\ud800"]), min_size=1, max_size=3).map("/".join)
entries = st.builds(
    entry, names, st.sampled_from([FILE, DIRECTORY, LINK]), st.sampled_from([b"", b"..", b"../b", b"a"])
)
anything = st.lists(st.none() | st.integers() | st.floats() | st.text(max_size=2) | st.just(FILE), max_size=6)


@seeded(200)
@given(st.lists(entries | anything.map(lambda line: json.dumps(line).encode() + b"\n") | st.binary(), max_size=5))
def test_any_archive_stays_inside_or_gets_a_message(parts):
    with tempfile.TemporaryDirectory() as top:
        around = Path(top, "one/two/three")
        (around / "results").mkdir(parents=True)
        with contextlib.suppress(NodemendError, OSError):
            receive(b"".join(parts), around / "results", 1)
        assert [sorted(os.listdir(place)) for place in (around, around.parent)] == [["results"], ["three"]]


def test_results_go_through_no_link_in_the_destination(tmp_path):
    for name in ("home", "results"):
        (tmp_path / name).mkdir()
    for data in (
        entry("d", LINK, b"../home") + entry("d.job-7", LINK, b"../home") + entry("f", LINK, b"../home/f"),
        entry("d", DIRECTORY) + entry("d/key", data=b"k") + entry("f", data=b"f"),
    ):
        receive(data, tmp_path / "results", 7)
    assert os.listdir(tmp_path / "home") == []
    assert [(tmp_path / "results" / name).read_text() for name in ("d.job-7+/key", "f.job-7")] == ["k", "f"]


def test_a_file_replaced_by_one_of_the_same_size_and_age_is_a_result(tmp_path):
    work = str(tmp_path / "work")
    data = entry("a", data=b"1", was="as sent") + entry("b", data=b"2") + entry("c", data=b"3")
    contents.note_inputs(work, archive.unpack(io.BytesIO(data), work), notes := str(tmp_path / "notes"))
    os.rename(f"{work}/b", f"{work}/a")
    (result,) = unpack(b"".join(contents.results(work, notes, set())), tmp_path / "results")
    assert (result.name, result.was[:7], (tmp_path / "results/a").read_text()) == ("a", "as sent", "2")
