"""Lines that several jobs add to one file all arrive, once."""

import contextlib
import itertools

import pytest

from tests.faulty_storage import fill, tmpfs
from tests.unit.delivery.rig import Killed, sh, texts

ADD = "echo same >> log"
beginnings = pytest.mark.parametrize(("start", "head"), [("true", ""), ("touch log", ""), ("echo h > log", "h\n")])


@beginnings
def test_tasks_that_end_together_each_add_their_line(site, start, head):
    sh(site.home, start)
    jobs = [site.checkpointed(ADD, array=7) for _ in range(20)]
    for _ in range(2):
        deliveries = [started.result() for started in [job.start_delivery() for job in jobs]]
        assert texts(site.home) == {"log": head + "same\n" * 20}
        assert {path for each in deliveries for path in each.guessed} == (set() if head else {f"{site.home}/log"})


@beginnings
@pytest.mark.parametrize("order", ["killed first", "killed second"])
def test_a_line_arrives_once_whatever_step_is_killed_and_whoever_comes_next(site, start, head, order):
    for step in itertools.count():
        site.home = site.directory(f"home-{step}")
        sh(site.home, start)
        before, killed, after = (site.checkpointed(ADD, array=step) for _ in range(3))
        if order == "killed second":
            before.deliver()
        with contextlib.suppress(Killed):
            killed.deliver(step=step)
            break
        for job in (after, killed, before):
            job.deliver()
        assert texts(site.home) == {"log": head + "same\n" * 3}, step


def test_a_program_that_holds_the_file_open_goes_on_adding_to_it(site):
    sh(site.home, "echo h > log")
    job = site.checkpointed("echo job >> log")
    with open(site.home / "log", "a", buffering=1) as log:
        log.write("before\n")
        assert job.deliver().notes() == []
        log.write("after\n")
    assert texts(site.home) == {"log": "h\nbefore\njob\nafter\n"}


@pytest.mark.parametrize("start", ["true", "touch log"])
@pytest.mark.parametrize("arrays", [(None, None), (1, 2), (None, 1)])
def test_jobs_that_began_with_nothing_are_not_joined_unless_of_one_array(site, start, arrays):
    sh(site.home, start)
    for job in [site.checkpointed(f"echo {number} >> log", array=array) for number, array in enumerate(arrays)]:
        job.deliver()
    assert texts(site.home) == {"log": "0\n", "log.job-8": "1\n"}


@pytest.mark.parametrize(
    ("start", "theirs", "ours"),
    [
        (r"printf 'h\0\n' > log", "echo 1 >> log", "echo 2 >> log"),
        ("echo h > log", r"printf '\0\n' >> log", "echo 2 >> log"),
        ("echo h > log", "echo 1 >> log", r"printf '\377\n' >> log"),
        ("echo h > log", "printf 1 >> log", "echo 2 >> log"),
        ("echo h > log", "echo 1 >> log", "printf 2 >> log"),
        ("echo h > log", r"printf 'H\n1\n' > log", r"printf 'H\n2\n' > log"),
        ("true", r"printf '\0001\n' > log", r"printf '\0002\n' > log"),
    ],
)
def test_only_whole_lines_of_text_after_what_the_job_saw_are_joined(site, start, theirs, ours):
    sh(site.home, start)
    first, second = (site.checkpointed(script, array=7) for script in (theirs, ours))
    first.deliver()
    second.deliver()
    assert texts(site.home) == {"log": texts(first.work)["log"], "log.job-8": texts(second.work)["log"]}


@pytest.mark.parametrize("start", ["true", "echo h > log"])
@pytest.mark.parametrize("fetched", ["before", "meanwhile"])
def test_a_job_that_goes_on_adds_only_what_has_not_come_back(site, start, fetched):
    sh(site.home, start)
    head = texts(site.home).get("log", "")
    first, other = site.checkpointed("echo one >> log", array=7), site.checkpointed("echo other >> log", array=7)
    second = site.continued(first)
    if fetched == "meanwhile":
        second.adopt(first)
    first.deliver()
    other.deliver()
    second.adopt(first).run("echo two >> log").deliver()
    assert texts(site.home) == {"log": f"{head}one\nother\ntwo\n"}


def test_a_full_disk_leaves_no_half_line(site):
    with tmpfs(site.top / "small", "size=1m") as disk:
        site.home = site.directory("small/home")
        sh(site.home, "echo h > log")
        job, filler = site.checkpointed("seq 20000 >> log"), fill(disk)
        with open(filler, "r+b") as file:
            file.truncate(filler.stat().st_size - (160 << 10))
        with pytest.raises(OSError, match="No space"):
            job.deliver()
        assert texts(site.home)["log"] == "h\n"
        filler.unlink()
        job.deliver()
        assert texts(site.home) == texts(job.work)
