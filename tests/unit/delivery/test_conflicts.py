"""A delivery replaces or deletes only what the job saw or made, and says what it left."""

import contextlib
import fcntl
import itertools
import os
import signal

import pytest
from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.faulty_storage import fill, tmpfs
from tests.unit.delivery.rig import Killed, as_user, sh, snapshot, texts

START = "mkdir d; echo a > a; echo b > b; echo f > d/f; touch -d 2020-01-01 a b"
BEFORE = {"a": "a\n", "b": "b\n", "d/f": "f\n"}
both_kinds = pytest.mark.parametrize("kind", ["checkpointed", "remote"])


@pytest.fixture(autouse=True)
def start(site):
    sh(site.home, START)


@both_kinds
def test_what_the_user_changed_meanwhile_stays_and_they_are_told(site, kind):
    job = getattr(site, kind)("echo job | tee a new; rm b; rm -r d")
    sh(site.home, "echo user | tee a b new d/g")
    for _ in range(2):
        delivery = job.deliver()
        assert sorted(delivery.beside) == [f"{site.home}/a.job-7", f"{site.home}/new.job-7"]
        assert delivery.kept == [f"{site.home}/b"] * (kind == "checkpointed")
    users = dict.fromkeys(("a", "b", "new", "d/g"), "user\n")
    undeleted = {"d/f": "f\n"} if kind == "remote" else {}
    assert texts(site.home) == {**users, "a.job-7": "job\n", "new.job-7": "job\n", **undeleted}


@both_kinds
def test_with_inputs_from_elsewhere_older_files_stay(site, kind):
    sh(site.top, "cp -a home other; echo old > home/out.dat")
    getattr(site, kind)("echo job | tee a out.dat; rm b", source=site.top / "other").deliver()
    assert texts(site.home) == {**BEFORE, "out.dat": "old\n", "a.job-7": "job\n", "out.dat.job-7": "job\n"}


@both_kinds
@pytest.mark.parametrize("copy", ["cp -a", "cp -al"])
def test_a_copy_of_the_inputs_loses_nothing(site, kind, copy):
    sh(site.top, f"{copy} home copy")
    getattr(site, kind)("echo job >> a; rm -r b d").deliver(site.top / "copy")
    assert texts(site.top / "copy") == {**BEFORE, "a.job-7": "a\njob\n"}


@both_kinds
def test_an_edit_that_keeps_size_and_time_is_seen(site, kind):
    job = getattr(site, kind)("echo job > a; rm b")
    sh(site.home, "echo A > a; echo B > b; touch -d 2020-01-01 a b")
    job.deliver()
    assert texts(site.home) == {**BEFORE, "a": "A\n", "b": "B\n", "a.job-7": "job\n"}


def test_nothing_is_deleted_through_a_link_that_the_job_made(site):
    sh(site.home, "cp -a d ../keep")
    job = site.checkpointed("rm -r d; ln -s ../keep d")
    for _ in range(2):
        job.deliver()
    assert (os.readlink(site.home / "d"), texts(site.top / "keep")) == ("../keep", {"f": "f\n"})


@both_kinds
@pytest.mark.parametrize("script", ["rm -r d", "echo job > d/f", "echo job >> d/f; chmod 777 d"])
@pytest.mark.parametrize("moved", ["home/d", "home"])
def test_nothing_changes_through_a_link_that_the_user_left(site, kind, script, moved):
    job = getattr(site, kind)(script)
    sh(site.top, f"mv {moved} keep; ln -s $PWD/keep {moved}")
    before = snapshot(site.top / "keep")
    job.deliver()
    assert before.items() <= snapshot(site.top / "keep").items()


@both_kinds
def test_a_link_that_is_swapped_in_at_any_step_leads_nowhere(site, kind):
    for step in itertools.count():
        site.home = site.directory(f"home-{step}")
        sh(site.home, f"{START}; echo g > d/g; cp -a d ../keep-{step}")
        job, before = getattr(site, kind)("echo job > d/f; rm d/g"), snapshot(site.top / f"keep-{step}")
        job.deliver(step=step, then=lambda step=step: swap(site.home / "d", f"../keep-{step}"))
        assert snapshot(site.top / f"keep-{step}") == before
        if not (site.home / "d").is_symlink():
            break


def swap(directory, target):
    directory.rename(directory.with_name("moved"))
    directory.symlink_to(target)


def test_a_pipe_in_a_results_place_is_not_opened_and_a_long_name_still_gets_one_beside(site):
    job = site.checkpointed(f"echo job | tee pipe {'x' * 255}")
    sh(site.home, f"mkfifo pipe; echo user > {'x' * 255}")
    job.deliver()
    assert texts(site.home) == {**BEFORE, "pipe.job-7": "job\n", "x" * 255: "user\n", f"{'x' * 249}.job-7": "job\n"}


@pytest.mark.parametrize("move", ["mv big big2", "cp big big2; rm big", "mv big big2; echo new > big"])
def test_a_full_disk_deletes_nothing_and_leaves_no_drafts(site, move):
    with tmpfs(site.top / "small", "size=2m") as disk:
        site.home = site.directory("small/home")
        sh(site.home, "head -c 500K /dev/urandom > big")
        job, before = site.checkpointed(f"{move}; head -c 100K /dev/urandom > new"), snapshot(site.home)
        filler = fill(disk)
        with pytest.raises(OSError, match="No space"):
            job.deliver()
        assert snapshot(site.home) == before
        filler.unlink()
        job.deliver()
        assert snapshot(site.home) == snapshot(job.work)


@pytest.mark.parametrize("like_nfs", [False, True])
@pytest.mark.parametrize("name", ["a", "new"])
def test_tasks_that_end_together_lose_no_version(site, name, like_nfs):
    for attempt in range(4):
        jobs = [site.checkpointed(f"printf '{attempt} {task}' > {name}{attempt * (name != 'a')}") for task in range(12)]
        for delivery in [job.start_delivery(like_nfs=like_nfs) for job in jobs]:
            delivery.result()
        assert {f"{attempt} {task}" for task in range(12)} <= set(texts(site.home).values())


@pytest.mark.parametrize("sent", [True, False])
@pytest.mark.parametrize("later", ["mv a b", "rm -r d; echo x > d", "echo early | tee out a gone; chmod 700 b d"])
def test_a_job_that_goes_on_undoes_what_it_did_after_its_checkpoint(site, later, sent):
    first = site.checkpointed()
    second = site.continued(first)
    first.run(later)
    if sent:
        first.deliver()
    second.adopt(first).run("echo late > out")
    assert second.deliver().notes() == []
    assert snapshot(site.home) == snapshot(second.work)


def test_it_also_undoes_what_the_job_before_the_last_sent(site):
    first = site.checkpointed()
    second, third = site.continued(first), site.continued(first)
    first.run("mv a moved").deliver()
    with contextlib.suppress(Killed):
        second.adopt(first).run("echo x > other").deliver(step=0)
    third.adopt(second).deliver()
    assert texts(site.home) == BEFORE


def test_a_directory_past_the_limit_is_refused(site):
    sh(site.home, "truncate -s 2G sparse")
    with pytest.raises(NodemendError, match=r"more than 1 GiB.*--input"):
        job_inputs.measure(str(site.home), 1 << 30)


def test_a_new_file_is_on_the_disk_before_anything_is_deleted(site):
    job = site.checkpointed("cat a > d/new; rm a; echo job > b")

    def trace():
        calls = []

        def note(name):
            real = getattr(os, name)

            def call(file, *more, **options):
                calls.append((name, os.readlink(f"/proc/self/fd/{file}") if name == "fsync" else file))
                return real(file, *more, **options)

            setattr(os, name, call)

        for name in ("fsync", "link", "rename"):
            note(name)
        job_files.deliver(job.volume, str(site.home), job.id)
        return calls

    calls = as_user(trace)
    draft = next(file for name, file in calls if name == "link")
    named = calls.index(("link", draft))
    first_loss = next(place for place, (name, _) in enumerate(calls) if name == "rename")
    assert (
        calls.index(("fsync", f"{site.home}/d/{draft}")) < named < calls.index(("fsync", f"{site.home}/d")) < first_loss
    )


def test_a_pipe_takes_the_name_of_a_directory(site):
    sh(site.home, "mkdir p; touch p/f")
    job = site.checkpointed("rm -r p; mkfifo p")
    assert as_user(job_files.deliver, job.volume, str(site.home), job.id).notes() == []
    assert (site.home / "p").is_fifo()


def test_a_second_fetch_undoes_nothing_that_the_user_has_undone(site):
    sh(site.home, "echo head > log")
    job = site.checkpointed("echo job | tee a new; rm b; echo job >> log; chmod 600 d/f")
    job.deliver()
    sh(site.home, "echo a > a; echo b > b; echo head > log; chmod 644 d/f; rm new")
    assert job.deliver().kept == [f"{site.home}/b"]
    ours = {"a.job-7": "job\n", "log.job-7": "head\njob\n", "new": "job\n"}
    assert (texts(site.home), sh(site.home, "stat -c %a d/f")) == ({**BEFORE, "log": "head\n", **ours}, "644\n")


def test_on_the_file_server_it_waits_for_a_client_to_give_up_its_lease(site):
    job = site.checkpointed("echo job > a")
    with (site.home / "a").open("r+b") as held:
        before = signal.signal(signal.SIGIO, lambda *_: fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_UNLCK))
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        try:
            assert job.deliver().notes() == []
        finally:
            signal.signal(signal.SIGIO, before)
    assert texts(site.home)["a"] == "job\n"
