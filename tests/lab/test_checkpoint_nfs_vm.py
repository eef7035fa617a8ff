"""The whole cycle over real NFS, with the program in a root-squashed home.

The VM is its own file server: a second agent has the BTRFS, and the compute node sees it only through NFS.
"""

import hashlib
import json

import pytest

from tests.lab.checkpoints.jobs import YIELDING, Job, expect_unbroken_count, roll_back
from tests.lab.harness.cluster import Cluster
from tests.waiting import wait_for

HOME = "/nfs/homes/alice"
SERVE = f"""
mkfs.btrfs -q /dev/vdb
mkdir -p /export/jobs /export/homes /nfs/jobs /nfs/homes
mount /dev/vdb /export/jobs
install -d -o alice -g alice -m 700 /export/homes/alice
cat > /etc/exports <<END
/export/jobs 127.0.0.1(rw,sync,no_subtree_check,fsid=1,no_root_squash)
/export/homes 127.0.0.1(rw,sync,no_subtree_check,fsid=2,root_squash)
END
systemctl restart nfs-server
mount -t nfs4 -o nosuid,nodev,lookupcache=positive 127.0.0.1:/export/jobs /nfs/jobs
mount -t nfs4 127.0.0.1:/export/homes /nfs/homes
! ls {HOME}
"""
WRITES_OUTSIDE = """
import os, sqlite3, sys, time
project, gates = sys.argv[1:]
databases = [sqlite3.connect(f"{project}/{name}.db") for name in ("old", "new")]
logs = [open(path, "a", 1) for path in (f"{project}/log", "own")]
for step, gate in enumerate(("saved", "lost", "")):
    for database in databases:
        database.executescript(f"CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES ({step})")
    for log in logs:
        print(step, file=log)
    if step == 1:
        os.rename(f"{project}/d", f"{project}/moved")
        os.unlink(f"{project}/gone")
    if gate:
        print("at", gate, flush=True)
    while not os.path.exists(f"{gates}/{gate}"):
        time.sleep(0.5)
print(*(database.execute("SELECT n FROM t").fetchall() for database in databases))
"""


@pytest.fixture(scope="module")
def nfs_cluster(vm):
    vm.sh("vm", SERVE)
    settings = {
        "nodemend_slots": 4,
        "nodemend_agent_settings": {"storage": {"root": "/nfs/jobs"}},
        # The VM is emulated.
        "nodemend_server_settings": {"heartbeat": {"close_grace": 60}, "checkpoints": {"timeout": 300}},
    }
    vm.playbook("nodemend.hpc.site", variables=settings)
    python = "/opt/nodemend/current/bin/python"
    read = "import json, yaml; print(json.dumps(yaml.safe_load(open('/etc/nodemend/agent.yml'))))"
    node = json.loads(vm.on("vm", python, "-c", read).stdout)
    config = {"name": "files", "duties": ["storage"], "credential": "/root/secret", "state_dir": "/root/state"}
    config |= {"server": node["server"], "ca": node["ca"], "storage": {"root": "/export/jobs", "quota": "500M"}}
    vm.write("vm", "/root/files.yml", json.dumps(config))
    vm.write("vm", "/root/secret", "the-file-server")
    grant = [{"name": "files", "sha256": hashlib.sha256(b"the-file-server").hexdigest(), "duties": ["storage"]}]
    server = ("/opt/nodemend/current/bin/nodemend-server", "grant", "--config", "/etc/nodemend/server.yml")
    vm.on("vm", "runuser", "-u", "nodemend-server", "--", *server, input=json.dumps(grant), cwd="/")
    vm.on("vm", "systemd-run", "/opt/nodemend/current/bin/nodemend-agent", "run", "--config", "/root/files.yml")
    cluster = Cluster(vm, "vm")
    wait_for(lambda: any(event["node"] == "files" for event in cluster.query("events")), "the file server", 120, 2)
    vm.sh("vm", f"mkdir {HOME}/bin; cp /bin/bash {HOME}/bin", user="alice")
    return cluster


def test_a_program_in_a_root_squashed_home_is_rolled_back_with_its_files(nfs_cluster):
    job = Job(nfs_cluster, "--checkpointable", "--", f"{HOME}/bin/bash", "counter.sh", "GATES", home=HOME)
    job.wait_for_output("at 400", timeout=600)
    first, _, third = (job.checkpoint() for _ in range(3))
    assert third["stored"] < first["stored"] / 2
    job.open_gates(400)
    job.wait_for_output("at 650", timeout=600)
    roll_back(job)
    expect_unbroken_count(job)


def test_a_file_that_is_open_and_deleted_outlives_two_restores(nfs_cluster):
    wait = "until test -e GATES/open; do sleep 1; done"
    script = f"echo kept > gone; exec 3< gone; rm gone; echo waiting; {wait}; cat <&3"
    job = Job(nfs_cluster, "--checkpointable", "--", "sh", "-c", script, home=HOME)
    job.wait_for_output("waiting", timeout=600)
    before = job.sh("ls -A")
    for _ in range(2):
        job.checkpoint()
        roll_back(job)
    job.open_gates("open")
    job.wait_for_end()
    assert (job.output(), job.sh("ls -A")) == ("waiting\nkept\n", before)


def test_mpi_ranks_are_restored(nfs_cluster):
    options = ("--tasks-per-node", 2, "--export", f"ALL,{YIELDING}")
    program = ("--", "mpirun", "python3", "ring.py", 20, "GATES/open")
    job, unbroken = (Job(nfs_cluster, *options, *more, *program, home=HOME) for more in (["--checkpointable"], []))
    unbroken.open_gates("open")
    unbroken.wait_for_end(timeout=900)
    job.wait_for_output("step 10", timeout=900)
    job.checkpoint()
    roll_back(job)
    job.open_gates("open")
    job.wait_for_end(timeout=900)
    assert job.output() == unbroken.output()


@pytest.mark.parametrize("before", ["true", "truncate --size=11G large"], ids=["copied", "large"])
def test_private_writes_to_a_root_squashed_home_are_rolled_back_and_come_back(nfs_cluster, before):
    project, program = f"{HOME}/project-{len(before)}", f"{HOME}/bin/python-{len(before)}.py"
    nfs_cluster.machine.write("vm", program, WRITES_OUTSIDE, user="alice")
    prepare = f"{before}; mkdir -p {project}/d; echo head | tee {project}/log {project}/gone > {project}/d/f"
    prepare += f"; python3 -c \"import sqlite3; sqlite3.connect('{project}/old.db').execute('CREATE TABLE t (n)')\""
    # The file server gets a line of which its client has not heard.
    prepare += f"; cat {project}/log; echo unheard >> {project.replace('/nfs/', '/export/')}/log"
    options = ("--checkpointable", "--output", "out")
    job = Job(nfs_cluster, *options, "--", "python3", program, project, "GATES", before=prepare, home=HOME)
    job.wait_for(lambda _: job.sh("cat out || true") == "at saved", "its output appeared", timeout=300)
    job.checkpoint()
    job.open_gates("saved")
    job.wait_for_output("at lost", timeout=300)
    assert job.sh(f"cd {project}; ls; echo plain >> log").split() == ["d", "gone", "log", "old.db"]
    roll_back(job)
    job.open_gates("lost")
    assert job.wait_for_end()["conflicts"] == []
    assert job.sh("cat out own") == "at saved\nat lost\n[(0,), (1,), (2,)] [(0,), (1,), (2,)]\n0\n1\n2"
    assert job.sh(f"cd {project}; ls; cat log moved/f").split() == [
        *("log", "moved", "new.db", "old.db"),
        *("head", "unheard", "plain", "0", "1", "2", "head"),
    ]


def test_a_job_that_writes_past_its_quota_over_nfs_fails_and_names_it(nfs_cluster):
    job = Job(nfs_cluster, "--checkpointable", "--", "sh", "-c", "cat /dev/zero > endless && sync endless", home=HOME)
    job.wait_for_end("failed", timeout=600)
    wait_for(lambda: "your quota of 500 MiB" in job.show()["reason"], "the quota to be named")
