"""With firewalld on, the roles open the listed ports and no others, and jobs on several nodes run through them."""

import pytest

from tests.lab.checkpoints.jobs import TWO_NODES, Job
from tests.lab.checkpoints.licences import start_licence_server

pytestmark = pytest.mark.slow
NODES = ("n1", "n2")
ALL_REDUCE = "from mpi4py import MPI; w = MPI.COMM_WORLD; total = w.allreduce(w.rank + 1); w.rank or print(total)"


@pytest.fixture(scope="module", autouse=True)
def firewalld(lab):
    lab.fetch("firewalld")
    lab.each(lambda node: lab.install(node, "firewalld"), NODES)
    lab.each(lambda node: lab.sh(node, "systemctl start firewalld"), NODES)
    lab.playbook("nodemend.hpc.site", "--limit", ",".join(NODES))


def test_just_the_listed_ports_are_open(lab):
    for when in ("", "--permanent"):
        assert set(lab.sh("n1", f"firewall-cmd {when} --list-ports").split()) == {"61000-64999/tcp", "7412/udp"}
    knock = "import socket, sys, errno; print(errno.errorcode[socket.socket().connect_ex(('n1', int(sys.argv[1])))])"
    answers = [lab.on("n2", "python3", "-c", knock, port).stdout.strip() for port in (60999, 61000, 64999, 65000)]
    assert answers == ["EHOSTUNREACH", "ECONNREFUSED", "ECONNREFUSED", "EHOSTUNREACH"]


@pytest.mark.parametrize("way", [(), ("--checkpointable",), ("--engine=app",)])
def test_a_two_node_all_reduce(cluster, way):
    shape = (*TWO_NODES, "--tasks-per-node=2", "--nodelist=n[1-2]", "--time=90s")
    script = 'mpirun python3 -c "$0"; mpirun python3 -c "$0"; srun python3 -c "$0"'
    script += '; for n in 1 2; do srun --overlap python3 -c "$0" & done; wait'
    job = Job(cluster, *shape, *way, "--", "sh", "-ec", script, ALL_REDUCE)
    job.wait_for_end()
    assert job.output() == "10\n" * 5


def test_a_checkpointed_job_reaches_its_service(lab, cluster):
    start_licence_server(lab)
    options = ("--nodelist=n1", "--checkpointable", "--connect=licences:27000")
    job = Job(cluster, *options, "--", "bash", "-c", "cat < /dev/tcp/licences/27000")
    job.wait_for_end()
    assert job.output().startswith("licences.example ")
