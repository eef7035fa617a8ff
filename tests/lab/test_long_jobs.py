"""A job with --connect over checkpoints, moves and a node that is cut off, and one that cannot be saved."""

import sys

import pytest

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.checkpoints.licences import start_licence_server

pytestmark = pytest.mark.slow
# Each connection waits for an answer that never comes, one of them through an IPv6 socket, as Java makes them.
WAITING = """
import os, socket, time
def connect(family, host):
    connection = socket.socket(family)
    with socket.create_connection(("licences", 27000)) as manager:
        connection.connect((host, int(manager.makefile().readline().split()[1])))
    return connection
def wait(name):
    while name not in os.listdir("GATES"):
        time.sleep(0.05)
address = socket.gethostbyname("licences")
held = [connect(socket.AF_INET, address), connect(socket.AF_INET6, f"::ffff:{address}")]
unread = socket.create_connection(("licences", 27000))
idle = connect(socket.AF_INET, address)
print("connected", flush=True)
wait("ask")
held[0].sendall(b"still\\n")
print(held[0].recv(99).decode(), end="", flush=True)
for connection in held:
    try:
        connection.recv(1)
    except ConnectionResetError:
        print("reset", flush=True)
print(unread.recv(8).decode(), flush=True)
wait("end")
try:
    idle.recv(1)
except ConnectionResetError:
    print("reset two restores ago")
connect(socket.AF_INET, "licences.example").sendall(b"bye\\n")
"""


@pytest.fixture(scope="module", autouse=True)
def licence_server(lab):
    start_licence_server(lab)


def test_a_refused_job_is_told_which_option_it_lacks(cluster):
    script = "for port in 27000 22; do (: <> /dev/tcp/licences/$port) 2> /dev/null; echo $?; done"
    options = (*TWO_NODES, "--checkpointable", "--connect=licences:27000")
    job = Job(cluster, *options, "--", "srun", "-N1", "-n1", "-w", "node1", "bash", "-c", script)
    assert "it needs --connect licences:22" in job.nodemend("wait").stderr
    assert job.output() == "0\n1\n"


def test_a_job_in_a_user_namespace_runs_and_is_marked_in_every_list_until_it_leaves_that(lab, cluster):
    """`unshare` stands in for Apptainer, which Debian lacks."""
    wait = "echo {0}; until ls GATES | grep -q {0}; do sleep 0.1; done"
    script = f"unshare --user --mount sh -c '{wait.format('inside')}'; {wait.format('outside')}"
    job = Job(cluster, "--checkpoint-every=auto", "--", "sh", "-c", script)
    (node,) = job.wait_for_output("inside")["nodes"]
    token = cluster.nodemend("token", "create", user="alice").stdout.strip()
    curl = ["curl", "-sSf", "--cacert", "/etc/nodemend/ca.crt", "-H", f"Authorization: Bearer {token}"]
    ansible = [f"{sys.prefix}/bin/ansible", "-i", lab.inventory, "head", "-m", "nodemend.hpc.job", "-a", f"id={job.id}"]

    def marks():
        texts = [cluster.nodemend(*words, user="alice").stdout for words in (["jobs"], ["node", node], ["usage"])]
        texts += [lab.on("head", *curl, f"https://head:7411/{page}").stdout for page in ("jobs", f"nodes/{node}")]
        return {*("unprotected" in text for text in texts), " protected: false" in lab.controller(*ansible).stdout}

    assert "runs in a user namespace" in job.nodemend("checkpoint", check=False).stderr
    assert marks() == {True}
    job.open_gates("inside")
    job.wait_for_output("outside")
    job.checkpoint()
    assert marks() == {False}
    assert "(auto: one costs" in job.nodemend("job").stdout
    job.open_gates("outside")
    job.wait_for_end()


def test_connections_outlive_a_checkpoint_and_are_reset_by_a_restore_that_waits_for_the_fence(lab, cluster):
    job = Job(cluster, "--checkpointable", "--connect=27000@licences", "--", "python3", "-c", WAITING)
    job.wait_for_output("connected")
    assert "unprotected" in cluster.nodemend("jobs").stdout
    job.checkpoint()
    assert "unprotected" not in cluster.nodemend("jobs").stdout
    job.open_gates("ask")
    (node,) = job.wait_for_output("granted still")["nodes"]
    job.checkpoint()

    lab.cut(node)
    assert job.wait_for(lambda seen: "nodemend fence" in seen["reason"], "it waited")["nodes"] == [node]
    lab.kill(node)
    cluster.nodemend("fence", node)
    job.wait_for_output("licences")
    job.checkpoint()
    (second,) = job.show()["nodes"]
    cluster.nodemend("drain", second, "--reason", "once more", "--migrate")
    job.wait_for_restore(2)
    job.open_gates("end")
    assert job.wait_for_end()["reason"] == ""
    assert job.output() == "connected\ngranted still\nreset\nreset\nlicences\nreset two restores ago\n"
