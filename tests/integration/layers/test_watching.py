"""While a checkpointed job runs, its user follows its output, reads its files and hands it one."""

import errno
import os
import time

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.preview import Preview
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Task

from tests.unit.delivery.rig import sh, texts
from tests.waiting import wait_for

LARGE = {"max_small": 0}


def show(attempt):
    Task(lambda: attempt.live.follow(once=True)).result()


@pytest.mark.parametrize(("output", "settings"), [("out", {}), ("out", LARGE), ("../outside/out", {})])
def test_the_output_file_is_written_in_place_and_ends_as_that_of_an_unbroken_run(node, output, settings):
    sh(node.home, f"echo one | tee input > {output}")
    real = node.home / output
    with real.open() as reader:
        first = node.start(f"echo one > {output}; echo two >> {output}", output=output, settings=settings)
        checkpoint = first.checkpoint()
        first.sh(f"echo three >> {output}; echo lost >> {output}")
        show(first)
        assert reader.read() == "one\ntwo\nthree\nlost\n"
        second = first.restored(checkpoint)
        second.sh(f"echo three >> {output}")
        show(second)
        assert real.read_text() == "one\ntwo\nthree\nlost\n"
        second.sh(f"echo 4 >> {output}")
        assert (second.end().notes(), second.deliver().notes()) == ([], [])
        assert (reader.seek(0), reader.read()) == (0, "one\ntwo\nthree\n4\n")
    assert texts(node.home).keys() | texts(node.outside).keys() == {"input", "out"}


def test_only_what_was_written_before_the_server_was_last_heard_goes_out(node):
    attempt = node.start("echo heard > out", output="out")
    attempt.beside(attempt.live.follow)
    wait_for(lambda: attempt.live.confirm() or texts(node.home) == {"out": "heard\n"}, "the output to appear")
    attempt.sh("echo cut off >> out")
    time.sleep(0.6)
    assert texts(node.home) == {"out": "heard\n"}


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        ("echo note >> logs/out", {"out": "job\nnote\nmore\n"}),
        ("echo something else > logs/out", {"out": "something else\n", "out.job-7": "job\nmore\n"}),
    ],
)
def test_nothing_is_lost_of_what_someone_else_writes_to_the_output_file(node, theirs, expected):
    attempt = node.start("mkdir logs; echo job > logs/out", output="logs/out")
    show(attempt)
    sh(node.home, theirs)
    attempt.sh("echo more >> logs/out")
    attempt.end()
    attempt.deliver()
    assert texts(node.home / "logs") == expected


def test_a_late_fetch_leaves_the_output_file_to_the_job_that_has_written_it_since(node):
    cancelled = node.start("echo the first try > out", output="out")
    show(cancelled)
    cancelled.export()
    node.start("echo second > out", output="out").end()
    assert cancelled.deliver().notes()
    assert texts(node.home) == {"out": "second\n", f"out.job-{cancelled.id}": "the first try\n"}


@pytest.mark.parametrize("output", ["out", "../outside/out"])
def test_jobs_that_append_to_one_output_file_each_add_their_lines_once(node, output):
    sh(node.home, f"echo earlier > {output}")
    first, second = (node.start(f"echo {n}a >> {output}", output=output, open_mode="append") for n in (1, 2))
    show(first)
    show(second)
    first.sh(f"echo 1b >> {output}")
    assert [attempt.end().notes() for attempt in (second, first)] == [[], []]
    assert (node.home / output).read_text().split() == ["earlier", "1a", "2a", "1b"]


@pytest.mark.parametrize("settings", [{}, LARGE])
def test_an_output_file_that_the_job_renames_is_renamed(node, settings):
    sh(node.home, "echo input > input")
    attempt = node.start("echo job > out", output="out", settings=settings)
    show(attempt)
    attempt.job.layers.refresh()
    attempt.sh("mv out final")
    assert (attempt.end().notes(), texts(node.home)) == ([], {"input": "input\n", "final": "job\n"})


def test_private_files_are_shown_in_the_job_storage_and_one_put_there_reaches_the_job(node):
    sh(node.home, "echo input > input")
    attempt = node.start("mkdir d; echo job | tee d/own passing ../outside/file", settings=LARGE)
    attempt.beside(lambda: Preview(attempt.job.enclosure, attempt.job.layers).for_ever())
    directory, outside = attempt.volume / "work", attempt.volume / f"outside/work{node.outside}"
    wait_for(lambda: texts(directory) | texts(outside) == dict.fromkeys(("d/own", "passing", "file"), "job\n"), "them")
    sh(directory, "echo stop > STOP; echo edited > d/own")
    attempt.sh("rm passing")
    wait_for(lambda: attempt.sh("cat STOP d/own", check=False) == "stop\nedited\n", "the job to see them")
    wait_for(lambda: texts(directory) == {"STOP": "stop\n", "d/own": "edited\n"}, "the deleted file to go")
    assert texts(node.home) == {"input": "input\n"}
    assert "did not come back" in attempt.deliver().failure()


@pytest.mark.parametrize("call", ["fsync", "unlink"])
def test_a_copy_that_the_job_storage_has_spoiled_is_not_taken_for_the_users(node, call):
    """The double for a full quota over NFS: what a write seemed to store is gone later, and nothing can be deleted."""
    sh(node.home, "echo input > input")
    attempt = node.start("echo job > own", settings=LARGE)
    shown, tries = attempt.volume / "work/own", node.user / "tries"

    def refusing_double(*_):
        tries.touch()
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    def preview():
        setattr(os, call, refusing_double)
        Preview(attempt.job.enclosure, attempt.job.layers).for_ever()

    attempt.beside(preview)
    wait_for(lambda: shown.exists() and shown.stat().st_size, "the copy")
    size = {"fsync": 4, "unlink": 17 << 20}[call]
    attempt.sh(f"truncate --size={size} own")
    wait_for(tries.exists, "the refusal")
    time.sleep(0.1)
    if call == "fsync":
        os.truncate(shown, 0)
    sh(shown.parent, "touch STOP")
    wait_for(lambda: not attempt.sh("cat STOP", check=False), "the user's file to be handed over")
    assert attempt.sh("stat -c %s own") == f"{size}\n"
