"""A real login host's agent confirms jobs to a real server. Two scripts stand in for Slurm's commands."""

import json
import os
import pwd
import subprocess

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.released import released
from tests.waiting import wait_for

ME = pwd.getpwuid(os.getuid())
# It is the next check that a request meets, since this cluster has no file server.
CONFIRMED = "it has no job storage"
SQUEUE_DOUBLE = f"""\
case "$*" in
*--jobs=1\\ *) echo '1|RUNNING|0|{ME.pw_uid}|n2|n2|(null)|head|1|' ;;
*--jobs=2\\ *) echo '2|RUNNING|0|{ME.pw_uid}|big|big|(null)|head|1|' ;;
*--jobs=3\\ *) echo '3|RUNNING|0|{ME.pw_uid}|local|local|(null)|head|1|' ;;
*--jobs=4\\ *) echo 'Unable to contact slurm controller' >&2; exit 1 ;;
*--jobs=5\\ *) echo '5|RUNNING|0|{ME.pw_uid}|other|other|(null)|head|1|' ;;
*--jobs=8\\ *) echo '8|RUNNING|0|{ME.pw_uid}|other|n2|(null)|n2|1|' ;;
*) echo 'Invalid job id specified' >&2; exit 1 ;;
esac
"""
SCONTROL_DOUBLE = """\
case $4 in local) address=127.0.0.1 ;; *) address=127.0.0.9 ;; esac
printf 'NodeName=%s\\n   NodeAddr=%s NodeHostName=%s Version=24.11\\n' $4 $address $4
"""
RELEASED_NODE_ASKS = """\
import json, sys, types
from ansible_collections.nodemend.hpc.files.agent.slurm.run import Call, Run, RunRequest, build
from ansible_collections.nodemend.hpc.plugins.module_utils.client import Client
server = Client(sys.argv[1], sys.argv[2], lambda: open(sys.argv[3]).read())
agent = types.SimpleNamespace(config=types.SimpleNamespace(client=lambda: server))
run = Run(Call(build(RunRequest, json.loads(sys.argv[4])), 1, 0, (0, 0)), agent, None, None)
run._ask("run")
print(run.state.state, run.state.reason)
"""


@pytest.fixture
def cluster(make_loopback, tmp_path):
    """The node n2 has no agent, and only says that it is under Slurm."""
    for name, text in (("squeue", SQUEUE_DOUBLE), ("scontrol", SCONTROL_DOUBLE)):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}")
        (tmp_path / name).chmod(0o755)
    cluster = make_loopback(nodes=("n1",), agent={"slurm": {"bin_dir": str(tmp_path)}})
    cluster.grant({"n2": ["compute"]})
    status = {"capacity": {"scheduler": "slurm"}, "health": {"swept": True}}
    cluster.as_host("n2").post("/v1/agent/report", {"session": "s", "sequence": 1, "boot_id": "b", "status": status})
    return cluster


def request(job):
    spec = {"directory": "/", "command": ["true"], "slurm_job": job, "checkpoint": {}}
    return {"want": "run", "key": "k", "user": ME.pw_name, "uid": ME.pw_uid, "spec": spec}


def answer(cluster, job, **changes):
    def heard():
        node = cluster.as_host("n2")
        node.patience = 0
        with pytest.raises(NodemendError) as caught:
            node.post("/v1/agent/slurm-run", request(job) | changes)
        return "has yet to ask" not in str(caught.value) and str(caught.value)

    return wait_for(heard)


def test_the_login_host_tells_the_server_what_slurm_shows(cluster, tmp_path):
    cluster.stop("n1")
    cluster.configure("n1", {"witness": {"slurm_names": {"n2": "big"}}})
    cluster.start("n1")
    for by_name_by_inventory_or_by_address in (1, 2, 3):
        assert CONFIRMED in answer(cluster, by_name_by_inventory_or_by_address)
    assert "n1 cannot ask Slurm about the job: squeue: Unable to contact" in answer(cluster, 4)
    for elsewhere_or_unknown_or_only_asked_for_there in (5, 6, 8):
        assert "shows no job" in answer(cluster, elsewhere_or_unknown_or_only_asked_for_there)
    assert "shows no job 1 of other" in answer(cluster, 1, user="other")
    with pytest.raises(NodemendError, match="for login or storage callers only"):
        cluster.as_host("n2").post("/v1/agent/slurm-sightings", {"answers": {}})
    (tmp_path / "squeue").unlink()
    assert "install Slurm's commands" in answer(cluster, 7)


def test_a_released_node_waits_for_the_upgrade_of_a_released_login_host(cluster):
    old = released()

    def asked():
        arguments = cluster.url, cluster.ca, cluster.root / "n2/credential", json.dumps(request(1))
        return old.run_python(RELEASED_NODE_ASKS, *arguments).stdout

    cluster.stop("n1")
    cluster.daemons["n1"] = subprocess.Popen([old.bin / "nodemend-agent", "run", "--config", cluster.root / "n1.yml"])
    wait_for(lambda: cluster.node("n1")["state"] == "ready")
    assert asked().startswith("pending waiting for the server: n1 has yet to ask Slurm")
    cluster.wait_for_job(cluster.submit("true"))
    cluster.stop("n1")
    cluster.start("n1")
    wait_for(lambda: CONFIRMED in asked())
