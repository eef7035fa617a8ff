"""A checkpointed job with --connect, over checkpoints, moves and a node that is cut off."""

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
