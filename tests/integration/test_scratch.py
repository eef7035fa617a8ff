"""The scratch module on real files. Ages are real too, since a change time cannot be set."""

import contextlib
import os
import pwd
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import scratch
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.job_states import JobStates
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.protected import vetted

from tests.checking import write_script
from tests.modules import run_module

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def make(top, *names, size=1):
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(b"x" * size)


def files(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if not path.is_dir())


def clear(top, rule, *, at, **options):
    plan = scratch.plan(str(top), rule, JobStates(str(top / "no agent")), at)
    return scratch.apply(plan, **options)


def a_moment_between():
    """Files' clocks tick coarsely."""
    time.sleep(0.03)
    moment = time.time()
    time.sleep(0.03)
    return moment


def test_by_age_it_spares_what_is_in_use_or_was_written_or_unpacked_lately(tmp_path):
    make(tmp_path, "old/a", "old/b/c", "mixed/old", "open", "cwd/input", "x.keep", "lost+found/a")
    shutil.copy(shutil.which("sleep"), tmp_path / "program")
    with contextlib.ExitStack() as stack:
        stack.enter_context(open(tmp_path / "open"))
        stack.enter_context(socket.socket(socket.AF_UNIX)).bind(str(tmp_path / "socket"))
        worker = stack.enter_context(subprocess.Popen([tmp_path / "program", "600"], cwd=tmp_path / "cwd"))
        stack.callback(worker.kill)
        moment = a_moment_between()
        make(tmp_path, "mixed/new", "unpacked/old")
        os.utime(tmp_path / "unpacked/old", (0, 0))
        freed = clear(tmp_path, scratch.Rule(older_than=100, exclude=["*.keep"]), at=moment + 100)
    spared = ["cwd/input", "lost+found/a", "mixed/new", "open", "program", "socket", "unpacked/old", "x.keep"]
    assert files(tmp_path) == spared
    assert (freed.files, freed.directories, freed.errors) == (3, 2, [])


@needs_root
def test_oldest_first_stops_at_the_free_space_target(tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=10M", "tmpfs", tmp_path], check=True)
    try:
        for name in ("z/first", "a/second", "m/third", "b/fourth"):
            make(tmp_path, name, size=2 << 20)
            time.sleep(0.02)
        too_new = run_module("scratch", path=tmp_path, free="50%")
        assert (too_new["changed"], "3 MiB short of the target" in too_new["msg"]) == (False, True)
        results = [
            run_module("scratch", path=tmp_path, free="50%", older_than="0", check_mode=check)
            for check in (True, False, True, False)
        ]
        assert files(tmp_path) == ["b/fourth", "m/third"]
    finally:
        subprocess.run(["umount", tmp_path], check=True)
    assert [(each["changed"], each["freed"]) for each in results] == [(True, 4 << 20)] * 2 + [(False, 0)] * 2
    assert sorted(results[0]["diff"]["before"]["files"]) == [f"{tmp_path}/a/second", f"{tmp_path}/z/first"]


def test_oldest_first_holds_when_the_table_of_ages_is_coarsened(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_AGE_BUCKETS", 4)
    for number in range(12):
        make(tmp_path, f"{number:02}", size=4096)
        time.sleep(0.012)
    freed = scratch.apply(
        scratch.Plan(str(tmp_path), cutoff=2**63, needed=3 * (tmp_path / "00").stat().st_blocks * 512)
    )
    assert (freed.files, "11" in files(tmp_path)) == (3, True)


def test_by_job_only_the_directories_of_ended_jobs_go(tmp_path):
    top, state = tmp_path / "scratch", tmp_path / "state"
    make(top, "7.1/a", "8.1/a", "job_9/a", "slurm-10/a", "70/a", "data7/a", "11")
    make(state, "attempts/8.1/output")
    assert run_module("scratch", path=top, jobs="7,9", agent_state_dir=state)["files"] == 2
    top.chmod(0o1777)
    doubtful = run_module("scratch", path=top, ended=True, agent_state_dir=state)
    assert (doubtful["changed"], len(doubtful["skipped_paths"])) == (False, 2)
    run_module("scratch", path=top, ended=True, job_directory="slurm-%j", agent_state_dir=state)
    assert files(top) == ["11", "70/a", "8.1/a", "data7/a"]
    run_module("scratch", path=top, older_than="0s", agent_state_dir=state)
    assert files(top) == ["8.1/a"]


def test_no_jobs_directory_goes_while_slurm_cannot_be_asked(tmp_path):
    make(tmp_path, "scratch/job_9/a")
    write_script(tmp_path / "squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    env = {**os.environ, "PATH": str(tmp_path)}
    result = run_module("scratch", path=tmp_path / "scratch", ended=True, older_than="0s", env=env)
    assert (result["changed"], files(tmp_path / "scratch")) == (False, ["job_9/a"])
    assert "cannot be asked" in result["skipped_paths"][0]


@pytest.mark.parametrize("path", ["/", "/etc", "/usr/lib", "/var/lib", "/tmp/../etc", "/proc/self", "/home", "~"])
def test_system_and_home_directories_are_refused(path):
    """Only the vetting is called, which removes nothing."""
    with pytest.raises(NodemendError, match="refusing to clean"):
        vetted(pwd.getpwuid(os.geteuid()).pw_dir if path == "~" else path)


@needs_root
def test_only_roots_link_is_followed_to_a_scratch_directory(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    assert vetted(str(tmp_path / "link")) == str(Path(tmp_path, "real").resolve())
    os.lchown(tmp_path / "link", 4242, 4242)
    with pytest.raises(NodemendError, match="a link that another user made"):
        vetted(str(tmp_path / "link"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "say what to remove"),
        ({"older_than": 7}, "like 7d"),
        ({"free": "120%"}, "not a percentage"),
        ({"jobs": "../x"}, "job id"),
    ],
)
def test_a_wrong_rule_gets_one_line_and_removes_nothing(tmp_path, arguments, words):
    make(tmp_path, "a")
    result = run_module("scratch", path=tmp_path, **arguments)
    assert (result["failed"], words in result["msg"], files(tmp_path)) == (True, True, ["a"])


THREAD = "threading.Thread(target=lambda: ({}, print(flush=True), os.read(0, 1))).start()"
LEADER_EXITS = (
    "kept = open('file'); os.chdir('/');"
    "threading.Thread(target=lambda: (time.sleep(0.3), print(flush=True), os.read(0, 1))).start();"
    "ctypes.CDLL(None).pthread_exit(None)"
)
BIND = "kept = socket.socket(socket.AF_UNIX, socket.{}); os.unlink('file'); kept.bind('{}');"
STAND = "os.chdir('/'); print(flush=True); os.read(0, 1)"
USES = {
    "socket by a relative path": BIND.format("SOCK_STREAM", "file") + "kept.listen();" + STAND,
    "socket that was renamed": BIND.format("SOCK_DGRAM", "draft") + "os.rename('draft', 'file');" + STAND,
    "open after the main thread ended": LEADER_EXITS,
    "open in a thread with files of its own": "top = os.getcwd(); os.chdir('/');"
    + THREAD.format("ctypes.CDLL(None).unshare(0x400), open(top + '/file')"),
    "a thread's own working directory": "top = os.getcwd(); os.chdir('/');"
    + THREAD.format("ctypes.CDLL(None).unshare(0x200), os.chdir(top)"),
}
ROOTS_USES = {
    "socket in another network": "ctypes.CDLL(None).unshare(0x40000000);" + USES["socket by a relative path"],
    "a process's root": "os.makedirs('empty'); os.chdir('empty'); os.chroot('..');print(flush=True); os.read(0, 1)",
    "mounted in a container": "ctypes.CDLL(None).unshare(0x20000);"
    "os.system('mount --make-rprivate / && mount --bind . /mnt');" + STAND,
}


@pytest.mark.parametrize("use", [*USES, *(pytest.param(use, marks=needs_root) for use in ROOTS_USES)])
def test_a_file_stays_for_as_long_as_it_is_in_use(tmp_path, use):
    make(tmp_path, "jail/file")
    program = "import ctypes, os, socket, threading, time;" + (USES | ROOTS_USES)[use]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path / "jail", **pipes) as user:
        assert user.stdout.readline()
        clear(tmp_path, scratch.Rule(older_than=0), at=a_moment_between())
        assert files(tmp_path) == ["jail/file"]
    clear(tmp_path, scratch.Rule(older_than=0), at=a_moment_between())
    assert files(tmp_path) == []


def test_a_listener_does_not_notice_that_it_was_looked_at(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as listener:
        listener.bind(str(tmp_path / "socket"))
        listener.listen()
        clear(tmp_path, scratch.Rule(older_than=0), at=a_moment_between())
        with pytest.raises(BlockingIOError):
            listener.accept()


@needs_root
def test_the_file_behind_a_loop_device_stays(tmp_path):
    make(tmp_path, "image", size=1 << 20)
    device = subprocess.check_output(["losetup", "--find", "--show", tmp_path / "image"], text=True).strip()
    try:
        clear(tmp_path, scratch.Rule(older_than=0), at=a_moment_between())
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)
    assert files(tmp_path) == ["image"]


def test_a_lock_stays_for_as_long_as_the_process_that_it_names(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as owner:
        texts = {
            ".X9-lock": "{:10}\n",
            "run/daemon.pid": "{}",
            ".s.PGSQL.5432.lock": "{}\n/data\n",
            "LCK..ttyS0": "n1:{}",
        }
        links = {"lock": "127.0.1.1:+{}", "SingletonLock": "node-7-{}", ".#notes": "alice@n1.{}:1700000000"}
        make(tmp_path, *texts)
        for name, text in {**texts, "result": "{}"}.items():
            (tmp_path / name).write_text(text.format(owner.pid))
        for name, text in links.items():
            (tmp_path / name).symlink_to(text.format(owner.pid))
        moment = a_moment_between()
        clear(tmp_path, scratch.Rule(older_than=0), at=moment)
        assert files(tmp_path) == sorted(texts | links)
    clear(tmp_path, scratch.Rule(older_than=0), at=moment)
    assert files(tmp_path) == []


@pytest.mark.parametrize("rule", [{}, {"free": "100%"}, {"jobs": frozenset({"7"})}])
def test_all_names_of_an_old_file_go_in_one_run_as_check_mode_says(tmp_path, rule):
    make(tmp_path, "job_7/a", "b/other", size=1 << 16)
    for name in ("b/second", "third"):
        (tmp_path / name).hardlink_to(tmp_path / "job_7/a")
    moment = a_moment_between()
    predicted, done = (
        clear(tmp_path, scratch.Rule(older_than=0, **rule), at=moment, dry_run=dry) for dry in (True, False)
    )
    assert (predicted, done.files, done.bytes, files(tmp_path)) == (done, 4, 2 << 16, [])
