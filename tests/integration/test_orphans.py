"""The orphans module on real processes. Only job ids drawn for the test are ever named as ended."""

import contextlib
import ctypes
import json
import os
import pty
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent import cgroups
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery import orphans
from ansible_collections.nodemend.hpc.plugins.module_utils.recovery.job_states import Job
from hypothesis import given
from hypothesis import strategies as st

from tests.checking import write_script
from tests.modules import run_module
from tests.properties import seeded
from tests.waiting import wait_for

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def new_job():
    return str(10**12 + secrets.randbelow(10**12))


@contextlib.contextmanager
def started(argv, variables, **options):
    process = subprocess.Popen(argv, env={"PATH": os.defpath, **variables}, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def end_job(job, grace=0.05):
    seen = orphans.observe()
    return orphans.apply(orphans.plan(seen, lambda _: "unknown", {job}), seen, grace)


TRAITS = st.tuples(
    st.sampled_from(["inherits", "ended", "ended in Slurm", "other job", "scrubs"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
FAMILIES = st.lists(st.tuples(st.integers(0, 7), TRAITS), min_size=1, max_size=7)


@seeded(15)
@given(FAMILIES)
def test_of_a_random_family_exactly_the_ended_jobs_processes_die(family):
    """Each member names a job or none, and may be deaf to TERM, in a session of its own, or stopped."""
    job, other = new_job(), new_job()
    marks = {
        "inherits": "",
        "scrubs": "-i",
        "ended": f"-i NODEMEND_JOB_ID={job}",
        "ended in Slurm": f"-i SLURM_JOB_ID={job}",
        "other job": f"-i NODEMEND_JOB_ID={other} SLURM_JOB_ID={job}",
    }
    with tempfile.TemporaryDirectory() as top:
        scripts, doomed = [""] * (len(family) + 1), [False]
        for number, (parent, (mark, deaf, detached, _)) in enumerate(family, 1):
            parent %= number
            scripts[parent] += f"{'setsid' * detached} env {marks[mark]} /bin/sh {top}/{number} &\n"
            scripts[number] += "trap '' TERM\n" * deaf
            doomed.append(doomed[parent] if mark in ("inherits", "scrubs") else mark != "other job")
        for number, script in enumerate(scripts):
            Path(top, str(number)).write_text(f"{script}echo {number} $$\nexec sleep 60\n")
        with started(["sh", f"{top}/0"], {}, stdout=subprocess.PIPE) as root:
            pids = dict(map(int, root.stdout.readline().split()) for _ in scripts)
            members = [processes.read(pids[number]) for number in range(len(scripts))]
            try:
                wait_for(lambda: all(processes.content(pid, "cmdline").startswith(b"sleep") for pid in pids.values()))
                for member, (_, traits) in zip(members[1:], family, strict=True):
                    if traits[3]:
                        processes.send(member, signal.SIGSTOP)
                done = end_job(job)
                assert {process.pid for process in done.ended} == {pids[n] for n, gone in enumerate(doomed) if gone}
                assert not any(processes.alive(member) for member, gone in zip(members, doomed, strict=True) if gone)
            finally:
                for member in members:
                    processes.send(member, signal.SIGKILL)


def test_check_mode_foretells_and_a_stopped_process_gets_to_act_on_term(tmp_path):
    job = new_job()
    script = f"trap 'echo > {tmp_path}/tidied; exit' TERM; kill -STOP $$"
    with started(["sh", "-c", script], {"SLURM_JOB_ID": job}) as process:
        wait_for(lambda: processes.read(process.pid).state == "T")
        results = [
            run_module("orphans", jobs=job, grace="60s", check_mode=check) for check in (True, False, True, False)
        ]
    assert [[row["pid"] for row in result["killed"]] for result in results] == [[process.pid]] * 2 + [[]] * 2
    assert [result["changed"] for result in results] == [True, True, False, False]
    assert (tmp_path / "tidied").exists()


def test_a_process_that_keeps_forking_is_ended_with_all_its_children():
    job = new_job()
    script = "trap '' TERM; echo; for _ in $(seq 300); do sleep 60 & sleep 0.003; done; wait"
    with started(["sh", "-c", script], {"NODEMEND_JOB_ID": job}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert end_job(job, grace=0.2).survivors == []
        assert [each for each in processes.scan() if each.session == process.pid and not each.dead] == []


def test_a_later_holder_of_the_pid_is_not_signalled():
    with started(["sleep", "60"], {}) as process:
        now = processes.read(process.pid)
        assert not processes.send(now._replace(start=now.start - 1), signal.SIGKILL)
        assert processes.send(now, signal.SIGTERM)
        assert process.wait() == -signal.SIGTERM


def test_a_shell_on_a_terminal_that_only_inherited_the_variable_stays():
    job, (master, terminal) = new_job(), pty.openpty()
    with started(["sh", "-c", f"exec sleep 60 <> {os.ttyname(terminal)}"], {"SLURM_JOB_ID": job}) as shell:
        wait_for(lambda: processes.read(shell.pid).name == "sleep")
        result = run_module("orphans", jobs=job)
        assert shell.poll() is None
    os.close(master)
    os.close(terminal)
    assert [(row["pid"], "terminal" in row["reason"]) for row in result["spared"]] == [(shell.pid, True)]


@needs_root
@pytest.mark.parametrize(
    ("squeue_double", "verdict"),
    [("exit 1", "Slurm cannot be asked"), ("echo $JOB SUSPENDED", "running"), ("echo $JOB COMPLETED", "killed")],
)
def test_only_slurms_answer_condemns_a_process(tmp_path, squeue_double, verdict):
    """In check mode, since every other job of this machine is missing from the double's answer."""
    job = new_job()
    write_script(tmp_path / "squeue", squeue_double)
    launched = {"SLURM_JOB_ID": job, "SLURM_JOB_UID": "4242", "SLURMD_NODENAME": "n1"}
    with (
        started(["sleep", "60"], launched, user=4242) as task,
        started(["sleep", "60"], {"SLURM_JOB_ID": job}, user=4242) as heir,
        started(["sleep", "60"], {"NODEMEND_JOB_ID": new_job()}, user=4242) as unknown,
        started(["sleep", "60"], {}, user=4242) as stray,
    ):
        in_a_login = b"/user.slice/" in processes.content(task.pid, "cgroup")
        env = {**os.environ, "PATH": str(tmp_path), "JOB": job}
        result = run_module("orphans", check_mode=True, agent_state_dir=tmp_path, env=env)
    fates = {row["pid"]: row.get("reason", key) for key in ("killed", "spared", "strays") for row in result[key]}
    expected = "inherited" if in_a_login and verdict == "killed" else verdict
    assert expected in fates.get(task.pid, "running")
    assert fates.get(heir.pid) != "killed"
    assert ("the agent cannot be asked" in fates[unknown.pid], fates[stray.pid]) == (True, "strays")


@pytest.fixture
def in_cgroup():
    """Starts a sleeper in a cgroup of this test's own, below a path that is like Slurm's."""
    top = cgroups.locate(f"orphans-test-{new_job()}")
    if os.geteuid() or not top or not os.access(os.path.dirname(top), os.W_OK):
        pytest.skip("needs root and a writable cgroup v2 tree")

    def start(path, user=4242):
        os.makedirs(directory := f"{top}/slurmstepd.scope/{path}", exist_ok=True)
        process = running.enter_context(started(["sleep", "60"], {}, user=user))
        cgroups.write(directory, "cgroup.procs", process.pid)
        return process.pid

    with contextlib.ExitStack() as running:
        yield start
    for directory, _, _ in os.walk(top, topdown=False):
        os.rmdir(directory)


def test_what_slurm_runs_as_root_inside_a_job_is_none_of_the_jobs(in_cgroup):
    """With PrologFlags=RunInJob, that is the epilog which asks for the cleanup."""
    job = new_job()
    epilog, _ = (in_cgroup(f"job_{job}/step_extern/{leaf}", user=0) for leaf in ("user/task_special", "slurm"))
    left = {in_cgroup(f"job_{job}/step_extern/user/task_special"), in_cgroup(f"job_{job}/step_0/user/task_0", user=0)}
    planned = orphans.plan(orphans.observe(), lambda each: "ended" if each.id == job else "live")
    assert {item.process.pid for item in planned.doomed} == left
    assert epilog not in {item.process.pid for item in planned.strays}


def test_a_cgroup_that_is_named_by_sluid_is_known_as_its_jobs(tmp_path, in_cgroup):
    """In check mode, since every other job of this machine is missing from the double's answer."""
    write_script(
        tmp_path / "squeue", 'case "$*" in *Sluid*) echo "sEKNKTV3WPV500 RUNNING";; *) echo "7 RUNNING";; esac'
    )
    live, ended = (in_cgroup(f"{name}/step_0/user/task_0") for name in ("sEKNKTV3WPV500", "sEKNKTV3WPV600"))
    result = run_module("orphans", check_mode=True, env={**os.environ, "PATH": str(tmp_path)})
    fates = {row["pid"]: key for key in ("killed", "spared", "strays") for row in result[key]}
    assert (fates.get(live), fates.get(ended)) == (None, "killed")


@needs_root
def test_the_modules_find_slurm_where_the_agent_has_it(tmp_path):
    job, domain = new_job(), {"squeue": str(tmp_path / "squeue"), "slurm_environment": {"SLURM_CONF": "/opt/s.conf"}}
    write_script(tmp_path / "squeue", f'test "$SLURM_CONF" = /opt/s.conf && echo {job} RUNNING')
    (tmp_path / "domain.json").write_text(json.dumps(domain))
    for name in (job, "9"):
        (tmp_path / f"scratch/job_{name}").mkdir(parents=True)
    with started(["sleep", "60"], {"SLURM_JOB_ID": job}, user=4242):
        result = run_module("orphans", check_mode=True, agent_state_dir=tmp_path)
    assert (job in result["running_jobs"], [row for row in result["spared"] if row["job"] == job]) == (True, [])
    run_module("scratch", path=tmp_path / "scratch", ended=True, agent_state_dir=tmp_path)
    assert os.listdir(tmp_path / "scratch") == [f"job_{job}"]


def test_other_processes_of_a_user_go_only_on_request_and_never_while_a_job_may_run():
    def seen(pid, uid, job=None):
        process = processes.read(os.getpid())._replace(pid=pid, terminal=0)
        return orphans.Seen(process, uid, job and Job("slurm", job), "cgroup" if job else "", bool(job))

    host = [seen(1, 1001), seen(2, 1002), seen(3, 1002, "live"), seen(4, 1003), seen(5, 1003, "unknown"), seen(6, 33)]
    assert orphans.plan(host, lambda job: job.id).doomed == []
    assert orphans.plan(host, lambda job: job.id, unwanted=lambda uid: True).doomed == host[:1]


def test_only_shared_memory_that_the_job_made_and_alone_holds_goes():
    job, libc = new_job(), ctypes.CDLL(None)
    own, shared = (Path(f"/dev/shm/nodemend-test-{job}-{name}") for name in ("own", "shared"))
    program = (
        f"import ctypes, time; held = open('{own}', 'w'), open('{shared}', 'w');"
        "print(ctypes.CDLL(None).shmget(0, 4096, 0o600), flush=True); time.sleep(60)"
    )
    with started([sys.executable, "-c", program], {"SLURM_JOB_ID": job}, stdout=subprocess.PIPE) as process:
        segment = int(process.stdout.readline())
        try:
            with shared.open():
                removed = end_job(job).shared_memory
            assert removed == [f"System V segment {segment}", str(own)]
            assert (own.exists(), shared.exists()) == (False, True)
        finally:
            libc.shmctl(segment, 0, None)
            own.unlink(missing_ok=True)
            shared.unlink()
