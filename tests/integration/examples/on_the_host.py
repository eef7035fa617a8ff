"""One test for each plugin's examples. Only `test_examples.py` may run them, on the host that it makes."""

import contextlib
import datetime
import importlib
import importlib.util
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs

from tests.integration.loopback import BIN, Loopback
from tests.simulated_bmc import SimulatedBmc
from tests.waiting import wait_for

MARK = "/this-host-is-for-the-examples"
HOME, SCRATCH, CLUSTER = Path("/home/alice"), Path("/scratch"), Path("/var/lib/cluster")
DAY = 86400


def plugin(name):
    kind = "inventory" if name == "nodes" else "modules"
    return importlib.import_module(f"ansible_collections.nodemend.hpc.plugins.{kind}.{name}")


def examples(name):
    return yaml.safe_load(plugin(name).EXAMPLES)


def ansible(program, *arguments, user="root"):
    home = pwd.getpwnam(user).pw_dir
    env = {**os.environ, "HOME": home, "ANSIBLE_HOME": f"{home}/.ansible", "NODEMEND_CONFIG": f"{CLUSTER}/client.yml"}
    env |= {"ANSIBLE_PIPELINING": "1", "ANSIBLE_PYTHON_INTERPRETER": sys.executable}
    done = subprocess.run(
        [BIN / program, *arguments], user=user, env=env, input="", capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def play(name, *, user="root", failing=False, environment=None, **variables):
    """Runs all of a module's examples on n1, and returns each one's result."""
    tasks = [{"register": f"result{number}", **task} for number, task in enumerate(examples(name))]
    results, names = Path(f"/tmp/{name}.json"), ", ".join(task["register"] for task in tasks)
    tasks.append({"ansible.builtin.copy": {"content": f"{{{{ [{names}] | to_json }}}}", "dest": str(results)}})
    whole = {"hosts": "n1", "gather_facts": False, "ignore_errors": failing, "environment": environment or {}}
    (playbook := Path(f"/tmp/{name}.yml")).write_text(yaml.safe_dump([{**whole, "vars": variables, "tasks": tasks}]))
    ansible("ansible-playbook", "--inventory=n1,", "--connection=local", playbook, user=user)
    return json.loads(results.read_text())


@pytest.fixture(scope="module", autouse=True)
def host():
    if not os.path.exists(MARK):
        pytest.exit("these tests delete and kill; run tests/integration/test_examples.py, which confines them", 2)
    HOME.mkdir(parents=True, exist_ok=True)
    shutil.chown(HOME, "alice", "alice")


@pytest.fixture(scope="module")
def cluster():
    """n1 is the login host and the file server too. alice is an operator."""
    Path("/srv/nodemend").mkdir()
    agent = {"single_user": False, "storage": {"root": "/srv/nodemend"}, "checkpoints": {"engine": "none"}}
    per_node = {"n1": {"duties": ["compute", "login", "storage"]}, "n2": {"labels": ["bigmem"]}}
    for name, settings in per_node.items():
        Path("/sys/fs/cgroup", name).mkdir()
        settings["cgroup"] = f"/{name}"
    loopback = Loopback(CLUSTER, agent=agent, per_node=per_node)
    loopback.duties["n1"].append("storage")
    with loopback:
        loopback.api = loopback.as_user("alice", pwd.getpwnam("alice").pw_uid, operator=True)
        shutil.chown(loopback.work, "alice")
        yield loopback


def submit_as_number(cluster, number, script):
    while cluster.submit("true") < number - 1:
        pass
    assert cluster.submit(script, checkpoint={"engine": "app"}) == number
    return number


def test_checkpoint(cluster):
    ended = submit_as_number(cluster, 12, "echo result > file")
    cluster.wait_for_job(ended)
    live = submit_as_number(cluster, 17, "echo state > file; echo up; sleep 600")
    cluster.wait_for_output(live, "up")
    assert [each["job"] for each in cluster.api.get("/v1/storage/usage")] == [ended, live]
    play("checkpoint", user="alice")
    assert [each["number"] for each in cluster.job(live)["checkpoints"]] == [1]
    assert [path.read_text() for path in Path("/srv/nodemend").glob("17-*/checkpoint-1/files/*/file")] == ["state\n"]
    wait_for(lambda: not list(Path("/srv/nodemend").glob("12-*")), "job 12's files to go")
    cluster.api.post(f"/v1/jobs/{live}/cancel")
    cluster.wait_for_job(live, "cancelled")


def test_node(cluster):
    cluster.api.post("/v1/nodes/drain", {"nodes": "n1", "reason": "so that the job starts on n2"})
    job = cluster.submit("trap : USR1; echo up; sleep 600", checkpoint={"signal": signal.SIGUSR1, "signal_wait": 0})
    cluster.wait_for_output(job, "up")
    cluster.api.post("/v1/nodes/resume", {"nodes": "n1"})
    emptied, lifted = (result["nodes"][0] for result in play("node", user="alice"))
    assert (emptied["state"], emptied["reason"], emptied["jobs"]) == ("drained", "new memory", [])
    assert lifted["state"] == cluster.node("n2")["state"] == "ready"
    assert cluster.wait_for_job(job, "running")["nodes"] == ["n1"]
    cluster.api.post(f"/v1/jobs/{job}/cancel")


def test_job(cluster):
    kernel, queued, _ = play("job", user="alice")
    assert kernel["stdout"] == f"{os.uname().release}\n"
    assert cluster.wait_for_job(queued["job"]["id"], "cancelled")["name"] == "burn-in"


def test_nodes(cluster, tmp_path):
    (source := tmp_path / "live.nodemend.yml").write_text(plugin("nodes").EXAMPLES)
    check = cluster.write_check("n1", "fan", "exit 2")
    cluster.wait_for_node("n1", "gated")
    groups = json.loads(ansible("ansible-inventory", "--inventory", source, "--list"))
    check.unlink()
    cluster.wait_for_node("n1", "ready")
    assert [groups[name]["hosts"] for name in ("gated", "label_bigmem")] == [["n1"], ["n2"]]


def test_orphans(tmp_path):
    """Slurm's double knows job 4100041 as running, which only the operator's word overrules."""
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 4100041 RUNNING; echo 4100050 RUNNING\n")
    (tmp_path / "squeue").chmod(0o755)
    slurmd = {"SLURMD_NODENAME": "n1", "SLURM_JOB_UID": str(HOME.stat().st_uid)}
    with contextlib.ExitStack() as stack:
        left = []
        for job in ("4100040", "4100041", "4100050"):
            process = subprocess.Popen(["sleep", "600"], env={**slurmd, "SLURM_JOB_ID": job}, user="alice")
            left.append(stack.enter_context(process))
            stack.callback(process.kill)
        results = play("orphans", environment={"PATH": f"{tmp_path}:{os.defpath}"})
        assert [[each["job"] for each in result["killed"]] for result in results] == [["4100040"], ["4100041"]]
        assert [process.poll() for process in left] == [-signal.SIGTERM, -signal.SIGTERM, None]


def test_scratch():
    """Job 7 is in the agent's list. Nothing can put a file's change time back, so the module's clock is put forward."""
    Path("/var/lib/nodemend/agent/attempts/7.1").mkdir(parents=True)
    now = time.time() + 10 * DAY
    files = {"stale": 8, "big.keep": 5, "big": 4, "recent": 3, "job_6/out": 0, "job_7/out": 9, "6/notes": 0}
    for name, age in files.items():
        (path := SCRATCH / name).parent.mkdir(exist_ok=True)
        path.write_bytes(bytes(45 << 20 if name.startswith("big") else 1))
        os.utime(path, (now - age * DAY,) * 2)
    library = Path(importlib.util.find_spec("libfaketime").origin).parent / "vendor/libfaketime/src/libfaketime.so.1"
    results = play("scratch", environment={"LD_PRELOAD": str(library), "FAKETIME": "+10d", "NO_FAKE_STAT": "1"})
    assert [each["removed"] for each in results] == [["/scratch/stale"], ["/scratch/big"], ["/scratch/job_6/out"]]
    assert [name for name in files if (SCRATCH / name).exists()] == ["big.keep", "recent", "job_7/out", "6/notes"]


def test_health_info():
    health, stop = play("health_info", failing=True)
    assert {"scratch", "memory"} <= {check["name"] for check in health["checks"]}
    assert stop["failed"]
    assert "MiB free, needs 10 GiB" in stop["msg"]


def test_btrfs_subvolume():
    Path("/srv/projects").mkdir(exist_ok=True)
    project = Path("/srv/projects/climate")
    play("btrfs_subvolume")
    assert (btrfs.is_subvolume(str(project)), project.owner(), project.stat().st_mode & 0o777) == (True, "alice", 0o750)
    btrfs.delete(str(project))


def test_btrfs_snapshot():
    project, snapshots = Path("/srv/projects/climate"), Path("/srv/projects/snapshots")
    snapshots.mkdir(parents=True)
    btrfs.create(str(project))
    days = [str(datetime.date(2026, 2, 26) + datetime.timedelta(number)) for number in range(7)]
    for day in days:
        (project / "day").write_text(day)
        btrfs.snapshot(str(project), f"{snapshots}/climate-{day}", read_only=True)
    play("btrfs_snapshot")
    assert [(path / "day").read_text() for path in sorted(snapshots.iterdir())] == [*days[1:], days[-1]]
    assert (project / "day").read_text() == "2026-03-01"
    btrfs.delete(str(project))


def test_ipmi_info(tmp_path):
    bmc = SimulatedBmc(tmp_path, port=623)
    bmc.user = "monitor"
    with bmc:
        (read,) = play("ipmi_info", vault_bmc_password=bmc.password)
    assert {each["name"]: each["value"] for each in read["sensors"]} == {each.name: each.value for each in bmc.sensors}


def test_ipmi_power(tmp_path):
    bmc = SimulatedBmc(tmp_path, port=623)
    bmc.chassis += '[ "$1" = get ] || echo "$3" >> "$0.switched"\n'
    with bmc:
        play("ipmi_power", nodemend_bmc={"address": "n1-bmc", "user": bmc.user, "password": bmc.password})
    assert (tmp_path / "chassis.switched").read_text().split() == ["0", "1"]
