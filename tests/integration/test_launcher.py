"""`srun` and the launcher behind `mpirun`, on two real agents."""

import json
import socket

import pytest
from ansible_collections.nodemend.hpc.files.agent.launcher.programs import ports, wire
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.faulty_storage import tmpfs
from tests.waiting import wait_for

WHERE = "sh -c 'echo $SLURM_PROCID.$SLURM_LOCALID@$NODEMEND_NODE'"


def run(loopback, script, state="completed", **spec):
    """Returns the words of its output, with its nodes called `first` and `second`."""
    number = loopback.submit(script, **{"nodes": 2, "tasks_per_node": 2, **spec})
    nodes = loopback.wait_for_job(number, state)["nodes"]
    assert [event for event in loopback.events() if event["job"] == number and event["kind"] == "cleaned"] == []
    return loopback.output(number).replace(f"@{nodes[0]}", "@first").replace(f"@{nodes[-1]}", "@second").split()


@pytest.mark.parametrize(
    ("options", "tasks"),
    [
        ("", "0.0@first 1.1@first 2.0@second 3.1@second"),
        ("-n 1", "0.0@first"),
        ("-N 2 -n 2", "0.0@first 1.0@second"),
        ("--ntasks-per-node=1", "0.0@first 1.0@second"),
        ("-N1", "0.0@first 1.1@first"),
    ],
)
def test_srun_places_tasks(loopback, options, tasks):
    assert sorted(run(loopback, f"srun --mpi=none {options} {WHERE}")) == tasks.split()


def test_a_job_of_one_task_has_srun_too(loopback):
    script = f"srun {WHERE}; srun -n2 true; cat $NODEMEND_HOSTFILE"
    words = " ".join(run(loopback, script, nodes=1, tasks_per_node=1))
    assert words.startswith("0.0@first srun: error: 2 tasks were asked for")
    assert words.endswith("localhost slots=1")


def test_steps_that_run_at_once_get_a_slot_each_and_the_rest_wait(loopback):
    meet = "touch met-$0; until [ $(ls met-* | wc -l) -ge 4 ]; do sleep 0.05; done; echo @$NODEMEND_NODE"
    words = run(loopback, f"for n in 1 2 3 4 5; do srun -n1 sh -c '{meet}' $n & done; wait")
    assert (len(words), words.count("@first") in (2, 3)) == (5, True)


def test_a_remote_command_gets_input_directory_and_environment_and_gives_its_status(loopback):
    remote = "$NODEMEND_RSH -x ${NODEMEND_NODES#*,} 'wc -c; echo $COLOUR ${PWD##*/} @$NODEMEND_NODE; exit 9'"
    words = run(loopback, f"mkdir -p sub; cd sub; head -c 9000000 /dev/zero | COLOUR=red {remote}; echo $?")
    assert words == ["9000000", "red", "sub", "@second", "9"]


def test_a_remote_command_gets_variables_that_no_shell_could_name(loopback):
    assert run(loopback, "env odd.name=kept $NODEMEND_RSH ${NODEMEND_NODES#*,} printenv odd.name") == ["kept"]


def test_a_cancelled_job_keeps_its_connections_while_it_answers_term(make_loopback):
    loopback = make_loopback(agent={"kill_grace": 10})
    task = 'trap "sleep 1; echo saved; exit 3" TERM; touch trapped; sleep 60 & wait'
    number = loopback.submit(f"trap '' TERM; $NODEMEND_RSH ${{NODEMEND_NODES#*,}} '{task}'; echo status $?", nodes=2)
    wait_for((loopback.work / "trapped").exists)
    loopback.nodemend("cancel", number)
    loopback.wait_for_job(number, "cancelled")
    assert loopback.output(number).split() == ["saved", "status", "3"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("srun -n 5 true", "nodes have 2(x2) slots"),
        ("srun --pty bash", "--pty is not supported: there are no interactive jobs"),
        ("srun no-such-program", "no-such-program: No such file"),
        ("$NODEMEND_RSH elsewhere true", "not one of this job's nodes"),
    ],
)
def test_what_cannot_be_done_is_said(loopback, command, message):
    assert message in " ".join(run(loopback, command, "failed"))


def test_without_the_key_nothing_runs_and_idle_callers_block_nobody(loopback):
    script = (
        "cp $TMPDIR/.nodemend/allocation.json a; mv a seen; until test -e go; do sleep 0.05; done; srun -N2 -n2 true"
    )
    number = loopback.submit(script, nodes=2)
    wait_for((loopback.work / "seen").exists)
    hosts, _, key = json.loads((loopback.work / "seen").read_text())
    name, address, port, _ = hosts[1]
    for guess, host in (("guess", name), (key, hosts[0][0])):
        with socket.create_connection((address, port)) as connection:
            connection.sendall(wire.proof(guess, "client", host, connection.recv(wire.NONCE)) + bytes(wire.NONCE))
            assert connection.recv(1) == b""
    idle = [socket.create_connection((address, port)) for _ in range(200)]
    (loopback.work / "go").touch()
    loopback.wait_for_job(number)
    for connection in idle:
        connection.close()


def test_a_job_does_not_begin_while_one_of_its_nodes_has_no_room_for_the_launcher(make_loopback, tmp_path):
    with tmpfs(tmp_path / "small", "size=128k") as disk:
        cluster = make_loopback(nodes=["n1", "n2", "n3"], per_node={"n2": {"scratch_dir": str(disk / "scratch")}})
        cluster.nodemend("drain", "n3", "--reason", "the spare")
        job = cluster.submit("echo $NODEMEND_NODES >> ran; srun true", nodes=2)
        assert "No space left" in wait_for(lambda: cluster.events(kind="job_requeued"))[0]["message"]
        cluster.nodemend("resume", "n3")
        assert cluster.wait_for_job(job)["attempts"] == 1
        assert (cluster.work / "ran").read_text() == "n1,n3\n"


def test_a_cluster_without_job_storage_refuses_checkpoints(loopback):
    done = loopback.nodemend("submit", "--checkpoint-every", "1m", "--", "true", check=False)
    assert (done.returncode, "no job storage" in done.stderr) == (1, True)


def test_the_launcher_takes_any_free_port_of_its_range_and_says_when_there_is_none():
    stated = range(65001, 65004)
    taken = [ports.listen(socket.AF_INET, "127.0.0.1", stated) for _ in stated]
    assert sorted(each.getsockname()[1] for each in taken) == [65001, 65002, 65003]
    with pytest.raises(NodemendError, match="65001 to 65003 are all in use"):
        ports.listen(socket.AF_INET, "127.0.0.1", stated)
    for each in taken:
        each.close()
    for text in ("61000", "1000-2000", "62000-61000", "61000-61198", "61000-70000", "61000:62000"):
        with pytest.raises(NodemendError, match="is not a range"):
            ports.parse_ports(text)
