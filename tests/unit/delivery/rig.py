"""Jobs with no cluster: a user's directory, private copies of it, and deliveries that can be disturbed at any step."""

import contextlib
import ctypes  # noqa: F401 (the user may not be able to read Python's library)
import hashlib
import io
import itertools
import os
import pickle
import stat
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.common import job_files, job_inputs
from ansible_collections.nodemend.hpc.files.common.delivery.tree import Tree
from ansible_collections.nodemend.hpc.files.common.transfer import archive, contents

USER, COLLEAGUE, PROJECT, OTHER_GROUP = 4201, 4202, 4300, 4301
"""Ids that need no account. The user is in the group PROJECT, and not in OTHER_GROUP."""
CHANGES = {
    *("write", "sendfile", "ftruncate", "mkdir", "mkfifo", "symlink", "link", "rename", "unlink", "rmdir"),
    *("chmod", "fchmod", "chown", "setxattr", "removexattr", "utime"),
}
"""The calls that count as steps for a kill. A call that creates a file or exchanges two is followed by one."""
LOOKS = {*CHANGES, "lstat"}
"""For a second writer, it also matters whether the delivery has looked yet."""


class Child:
    """Does the work as the user, in a process of its own."""

    def __init__(self, work):
        self._answer, writer = os.pipe()
        if not (pid := os.fork()):
            try:
                if not os.geteuid():
                    os.setgroups([PROJECT])
                    os.setgid(USER)
                    os.setuid(USER)
                os.umask(0o022)
                try:
                    outcome = work()
                except BaseException as error:
                    error.add_note(traceback.format_exc())
                    outcome = error
                with open(writer, "wb") as pipe:
                    pickle.dump(outcome, pipe)
            finally:
                os._exit(0)
        self._pid = pid
        os.close(writer)

    def result(self):
        with open(self._answer, "rb") as pipe:
            answer = pipe.read()
        os.waitpid(self._pid, 0)
        if not answer:
            raise Killed
        if isinstance(outcome := pickle.loads(answer), BaseException):
            raise outcome
        return outcome


class Killed(Exception):
    pass


def as_user(work, *arguments):
    return Child(lambda: work(*arguments)).result()


def sh(directory, script):
    who = {"user": USER, "group": USER, "extra_groups": [PROJECT], "umask": 0o022}
    done = subprocess.run(["sh", "-ec", script], cwd=directory, capture_output=True, text=True, check=False, **who)
    assert not done.returncode, done.stderr
    return done.stdout


def at_step(number, action):
    """In this process, from now on: do something just before that step."""
    steps, calls = itertools.count(), CHANGES if action is die else LOOKS

    def hook(_, event, call):
        counts = event == "c_call" and call.__module__ == "posix" and call.__name__ in calls
        if counts and next(steps) == number:
            sys.setprofile(None)
            action()

    sys.setprofile(hook)


def die():
    os._exit(0)


def snapshot(top):
    """All that a plain run and a delivery must agree on, by name."""
    found, first_names = {}, {}
    for path in [top, *sorted(top.rglob("*"))]:
        status, name = path.lstat(), str(path.relative_to(top))
        facts = {"mode": oct(status.st_mode), "group": status.st_gid}
        facts |= {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False)}
        if stat.S_ISLNK(status.st_mode):
            facts["target"] = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            with path.open("rb", buffering=0) as file:
                facts["content"] = file.read() if status.st_size < 500 else hashlib.md5(file.read()).hexdigest()
                facts["holes"] = status.st_size and file.seek(0, os.SEEK_HOLE) < status.st_size
            facts["first name"] = first_names.setdefault(status.st_ino, name)
        found[name] = facts
    return found


def texts(top):
    files = (path for path in top.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(top)): path.read_text(errors="replace") for path in files}


class Site:
    """`home` is the submit directory."""

    def __init__(self, top):
        self.top, self.storage, self._numbers = top, top / "storage", itertools.count(7)
        self.storage.mkdir()
        self.home = self.directory("home")

    def directory(self, name):
        (path := self.top / name).mkdir(exist_ok=True)
        os.chown(path, USER, USER)
        return path

    def checkpointed(self, script="true", *, source=None, array=None):
        job = Checkpointed(self, next(self._numbers), array=array)
        as_user(job_inputs.copy_in, str(source or self.home), str(self.home), job.volume, 1 << 30, job.id, job.array)
        return job.run(script)

    def continued(self, earlier):
        """A job that goes on from a checkpoint of the earlier one as it is now."""
        job = Checkpointed(self, next(self._numbers), earlier)
        subprocess.run(["cp", "-aT", earlier.volume, job.volume], check=True)
        return job

    def remote(self, script="true", *, source=None):
        return Remote(self, next(self._numbers), source or self.home).run(script)


@contextlib.contextmanager
def new_site(parent=None):
    if os.geteuid():
        pytest.skip("acting as a user with two groups needs root")
    with tempfile.TemporaryDirectory(dir=parent) as top:
        os.chown(top, USER, USER)
        yield Site(Path(top))


class Job:
    def run(self, script):
        # On older kernels, file times are only as fine as the tick.
        time.sleep(0.005)
        if script != "true":
            sh(self.work, script)
        return self

    def start_delivery(self, to=None, *, step=None, then=die, like_nfs=False):
        """`then` happens at that step. NFS cannot exchange two names."""

        def work():
            if like_nfs:
                Tree.exchange = lambda *_: False
            if step is not None:
                at_step(step, then)
            # The disk keeps what a killed process wrote, so waiting for it would only cost time.
            os.fsync = lambda _: None
            try:
                return self._deliver(to and str(to))
            finally:
                sys.setprofile(None)

        return Child(work)

    def deliver(self, to=None, **options):
        return self.start_delivery(to, **options).result()


class Checkpointed(Job):
    def __init__(self, site, number, earlier=None, array=None):
        self.site, self.id = site, number
        self.volume = str(site.storage / f"{number}-20270101T000000/attempt-1")
        self.work = Path(self.volume, job_files.WORK)
        os.makedirs(self.volume)
        job_files.lay_out(self.volume, USER)
        self.array = job_files.provide_journals(self.volume, USER, earlier and os.path.dirname(earlier.volume), array)

    def adopt(self, earlier):
        as_user(job_files.adopt, self.volume, earlier.volume)
        return self

    def _deliver(self, to):
        return job_files.deliver(self.volume, str(self.site.home), self.id, to)


class Remote(Job):
    def __init__(self, site, number, source):
        self.site, self.id, self._archive = site, number, None
        self.work = site.directory(f"node-{number}") / "work"
        self._notes = str(self.work.with_name("notes"))
        sent = io.BytesIO(as_user(lambda: b"".join(archive.pack(*contents.inputs(str(source))))))
        as_user(lambda: contents.note_inputs(str(self.work), archive.unpack(sent, str(self.work)), self._notes))

    def start_delivery(self, to=None, **options):
        if self._archive is None:
            self._archive = as_user(lambda: b"".join(contents.results(str(self.work), self._notes, set())))
        return super().start_delivery(to, **options)

    def _deliver(self, to):
        return receive(self._archive, to or self.site.home, self.id)


def receive(data, destination, job, sent=None):
    """What `fetch` does with an archive."""
    source = io.BytesIO(data)

    def unpack(staging):
        return list(archive.unpack(source, staging, lambda had: source.seek(len(had), os.SEEK_CUR)))

    os.makedirs(destination, exist_ok=True)
    return contents.receive(unpack, hashlib.md5(data).hexdigest(), str(destination), job, sent or contents.Sent("/", 0))
