"""What is copied for a checkpointed job, and what is not."""

import os
import threading

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.quotas import Quotas
from ansible_collections.nodemend.hpc.files.agent.checkpoints.volumes import Volumes
from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import StorageRequest
from hypothesis import given, note

from tests.properties import randoms, seeded
from tests.unit.delivery.conftest import btrfs  # noqa: F401
from tests.unit.delivery.operations import START, draw, perform
from tests.unit.delivery.rig import USER, as_user, new_site, sh, snapshot, texts


def test_a_large_directory_is_not_copied_and_what_changed_meanwhile_is_a_conflict(node):
    sh(node.home, "truncate --size=11G large; echo old | tee a b c")
    attempt = node.start()
    assert (attempt.needs, os.listdir(attempt.volume / "work")) == (1, [])
    sh(node.home, "echo theirs | tee a b")
    attempt.sh("echo job | tee a c; rm b large")
    done = attempt.end()
    assert (len(done.notes()), done.failure()) == (2, "")
    assert texts(node.home) == {"a": "theirs\n", f"a.job-{attempt.id}": "job\n", "b": "theirs\n", "c": "job\n"}


def test_on_several_nodes_what_is_too_large_to_copy_can_still_be_read(node):
    sh(node.home, "mkdir data; truncate --size=11G large data/large; echo old | tee small data/small")
    attempt = node.start("cat data/small > new; test $(stat -c %s large) -gt 1000; echo job > small", nodes=2)
    assert attempt.needs < 1 << 20
    assert attempt.sh("touch large data/new", check=False).count("Read-only") == 2
    assert attempt.end().notes() == []
    assert sh(node.home, "cat new small; stat -c %s large data/large").split() == ["old", "job", *[str(11 << 30)] * 2]


def test_a_cache_and_a_named_directory_within_what_is_left_out_take_writes(node):
    node.home = node.user
    sh(node.home, "mkdir -p .cache data/out; truncate --size=11G .cache/large data/large")
    attempt = node.start("echo job | tee .cache/f data/out/f", nodes=2, shared=[node.home / "data/out"])
    assert not (node.home / ".cache/f").exists() and texts(node.home / "data/out") == {}
    assert (attempt.end().notes(), sh(node.home, "cat .cache/f data/out/f")) == ([], "job\njob\n")


class Array:
    """The file server's part, and the first node's, in giving each task its files."""

    def __init__(self, storage, home):
        self.storage, self.home, self.id = storage, str(home), os.stat(home).st_ctime_ns % 10**12
        self.volumes = Volumes(str(storage), Quotas(str(storage), "none", {}))

    def create(self, index):
        directory = f"{self.id + index}-20270101T000000"
        assert self.volumes.do(StorageRequest("create", directory, USER, "attempt-1", array=self.id)).error == ""
        return self.storage / directory / "attempt-1"

    def fill(self, volume):
        """Returns the room that it asked for."""
        as_user(job_inputs.thin_out, self.home, str(volume))
        needs = as_user(job_inputs.measure, self.home, 1 << 30, str(volume))
        as_user(job_inputs.copy_in, self.home, self.home, str(volume), 1 << 30, 1)
        return needs


def test_the_tasks_of_an_array_wait_for_one_copy(btrfs, site):  # noqa: F811
    sh(site.home, "head -c 1M /dev/urandom > input")
    array, later = Array(btrfs, site.home), []
    first = array.create(0)
    (waiting := threading.Thread(target=lambda: later.append(array.create(1)))).start()
    waiting.join(0.3)
    assert later == []
    sh(first, "echo first | tee output state/file")
    assert array.fill(first) > 1 << 20
    waiting.join()
    (other_node := threading.Thread(target=job_inputs.await_copy, args=[str(later[0])])).start()
    other_node.join(0.2)
    assert other_node.is_alive()
    assert array.fill(later[0]) < 1 << 12
    other_node.join()
    assert ((later[0] / "output").read_text(), texts(later[0] / "state")) == ("", {})
    assert snapshot(later[0] / "work") == snapshot(site.home)


@seeded(15)
@given(randoms)
def test_a_task_finds_the_directory_as_it_is_whatever_the_task_before_and_the_user_have_done(btrfs, random):  # noqa: F811
    with new_site() as site:
        modes = (0o700, 0o755, 0o770, 0o2775, 0o555)
        start, edits = draw(random, "start", 10, modes=modes, first=START), draw(random, "user", 4, modes=modes)
        note(f"{start=}\n{edits=}\n{(work := draw(random, 'job', 10))=}")
        as_user(perform, site.home, start)
        array = Array(btrfs, site.home)
        array.fill(first := array.create(0))
        as_user(perform, first / "work", work)
        as_user(perform, site.home, edits)
        array.fill(second := array.create(1))
        assert snapshot(second / "work") == (expected := snapshot(site.home))
        assert (as_user(job_files.deliver, str(second), str(site.home), 1).copied, snapshot(site.home)) == (0, expected)


@pytest.fixture
def site():
    with new_site() as site:
        yield site
