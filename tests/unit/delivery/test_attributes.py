"""Who may read a file, and whose it is, before, during and after a delivery."""

import contextlib
import itertools
import os
import subprocess

import pytest

from tests.unit.delivery.operations import acl
from tests.unit.delivery.rig import COLLEAGUE, OTHER_GROUP, PROJECT, USER, Killed, sh, snapshot, texts

ACL = "system.posix_acl_access"
both_kinds = pytest.mark.parametrize("kind", ["checkpointed", "remote"])


def strangers_read(top):
    """What someone in the user's own group finds, who is on no ACL."""
    who = {"user": 4299, "group": USER, "extra_groups": []}
    return subprocess.run(["grep", "-rsh", "secret", "."], cwd=top, capture_output=True, check=False, **who).stdout


@both_kinds
def test_no_step_shows_a_private_file_to_anyone_else(site, kind):
    site.top.chmod(0o755)
    script = "echo secret | tee own project listed d/new > new; echo secret >> log; chmod 600 new log; chmod 700 d"
    for step in itertools.count():
        site.home = site.directory(f"home-{step}")
        sh(site.home, "mkdir d; echo old | tee own project listed log; chmod 600 own; chmod 660 project")
        os.chown(site.home / "project", -1, PROJECT)
        os.setxattr(site.home / "listed", ACL, acl(6))
        job = getattr(site, kind)(script)
        with contextlib.suppress(Killed):
            job.deliver(step=step)
            break
        assert strangers_read(site.home) == b"", step
    sh(site.home, "chmod 640 own")
    assert strangers_read(site.home) == b"secret\n"


def test_a_directory_is_opened_only_after_the_jobs_deletions(site):
    site.top.chmod(0o755)
    for step in itertools.count():
        site.home = site.directory(f"home-{step}")
        sh(site.home, "mkdir -m 700 d; echo secret | tee d/f d/g > f; chmod 600 f; ln f ../$(basename $PWD)-f")
        job = site.checkpointed("rm d/f; echo public | tee d/g > f; chmod 755 d f")
        with contextlib.suppress(Killed):
            job.deliver(step=step)
            break
        assert strangers_read(site.home) == b"", step
    assert sh(site.home, "stat -c %a d f").split() == ["755", "755"]


def test_nobody_else_enters_the_subvolume(site):
    site.top.chmod(0o755)
    sh(site.home, "echo secret > a")
    site.checkpointed()
    assert (strangers_read(site.home), strangers_read(site.storage)) == (b"secret\n", b"")


@both_kinds
def test_a_mode_that_the_user_tightened_meanwhile_stays_tight(site, kind):
    sh(site.home, "echo old | tee a b")
    job = getattr(site, kind)("echo job | tee a b")
    sh(site.home, "echo user > b; chmod 600 a b")
    job.deliver()
    assert sh(site.home, "stat -c %a a b b.job-7; cat a").split() == ["600", "600", "600", "job"]


@both_kinds
@pytest.mark.parametrize("bond", ["colleague's", "foreign group", "linked outside", "colleague's directory"])
def test_a_file_that_a_new_one_could_not_stand_in_for_is_written_in_place(site, kind, bond):
    for step in itertools.count():
        site.home = site.directory(f"home-{step}")
        sh(site.home, "mkdir d; echo old > d/f; chmod 660 d/f")
        path = site.home / "d/f"
        match bond:
            case "colleague's":
                os.chown(path, COLLEAGUE, PROJECT)
            case "foreign group":
                os.chown(path, USER, OTHER_GROUP)
            case "linked outside":
                os.link(path, site.top / f"outside-{step}")
            case _:
                os.chown(path.parent, COLLEAGUE, PROJECT)
        before, job = path.stat(), getattr(site, kind)("echo job > d/f")
        with contextlib.suppress(Killed):
            job.deliver(step=step)
            step = None
        assert job.deliver().notes() == []
        assert (texts(site.home), path.stat()[:6]) == ({"d/f": "job\n"}, before[:6])
        if step is None:
            break


@both_kinds
def test_a_file_that_the_job_made_anew_does_not_reach_the_other_names_of_the_old_one(site, kind):
    sh(site.home, "echo old > f; ln f ../outside")
    getattr(site, kind)("rm f; echo job > f").deliver()
    assert sh(site.home, "cat f ../outside").split() == ["job", "old"]


def test_the_job_cannot_write_where_a_plain_run_could_not(site):
    sh(site.home, "mkdir d; echo old > f")
    for name in ("d", "f"):
        os.chown(site.home / name, COLLEAGUE, PROJECT)
    job = site.checkpointed("if touch d/new || echo job > f; then exit 1; fi")
    assert job.deliver().copied == 0


@contextlib.contextmanager
def without_acls(path):
    """As the job storage is over NFSv4."""
    subprocess.run(["mount", "-t", "ramfs", "-o", "mode=755", "test", path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def test_what_the_job_storage_cannot_hold_still_comes_back(site):
    script = "echo job | tee listed d/new; mv moved renamed; echo more >> renamed; mkdir d/sub"
    for top in (site.home, plain := site.directory("plain")):
        sh(top, "mkdir d; echo old | tee listed moved")
        os.setxattr(top / "d", "system.posix_acl_default", acl(7, 0o750))
        os.chown(top / "d", -1, OTHER_GROUP)
        os.chmod(top / "d", 0o2755)
        for name in ("listed", "moved"):
            os.setxattr(top / name, ACL, acl(6))
            os.setxattr(top / name, "user.note", b"kept")
    sh(plain, script)
    with without_acls(site.storage):
        job = site.checkpointed(script)
        job.deliver()
        job.deliver(site.top / "copy")
    assert snapshot(site.home) == snapshot(plain)
    assert snapshot(site.top / "copy")["listed"] == snapshot(plain)["listed"]


def test_where_an_acl_cannot_go_its_mask_does_not_become_the_groups(site):
    sh(site.home, "echo old > listed")
    os.setxattr(site.home / "listed", ACL, acl(6))
    job = site.checkpointed("echo secret > listed")
    with without_acls(site.directory("other")):
        job.deliver(site.directory("other"))
        assert sh(site.top, "stat -c %a other/listed") == "600\n"


@both_kinds
def test_new_files_get_what_their_new_directory_hands_down(site, kind):
    shared = site.directory("shared")
    os.chown(shared, -1, PROJECT)
    shared.chmod(0o2770)
    os.setxattr(shared, "system.posix_acl_default", acl(7, 0o750))
    script = "mkdir d; echo job > d/f"
    getattr(site, kind)(script).deliver(shared)
    sh(shared, f"mkdir plain; cd plain; {script}")
    assert snapshot(shared / "d") == snapshot(shared / "plain/d")
