import math
import os
import pwd
import signal
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.agent.slurm import run as run_module
from ansible_collections.nodemend.hpc.files.agent.slurm.control import Slurm, SlurmJob, SlurmNode
from ansible_collections.nodemend.hpc.files.agent.slurm.parts import Part, Parts
from ansible_collections.nodemend.hpc.files.agent.slurm.rescue import obstacle
from ansible_collections.nodemend.hpc.files.agent.slurm.run import Call, Run, next_step
from ansible_collections.nodemend.hpc.files.agent.slurm_place import Place
from ansible_collections.nodemend.hpc.files.agent.supervisor.environment import job_environment
from ansible_collections.nodemend.hpc.files.agent.supervisor.slurm_step import split
from ansible_collections.nodemend.hpc.files.cli.slurm.anchor import read_layout
from ansible_collections.nodemend.hpc.files.cli.slurm.streams import Output
from ansible_collections.nodemend.hpc.files.common.messages.agent import Assignment
from ansible_collections.nodemend.hpc.files.common.messages.slurm import Rescue, RunRequest, RunState, Stranded
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError, Refused, Unreachable
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec

from tests.checking import write_script
from tests.properties import attempt


@pytest.mark.parametrize(
    ("state", "restarts", "advanced", "step"),
    [
        ("COMPLETING", 0, True, "wait"),
        ("PENDING", 1, True, "wait"),
        ("RUNNING", 0, True, "wait"),
        ("RUNNING", 1, True, "leave"),
        ("TIMEOUT", 0, True, "requeue"),
        ("TIMEOUT", 0, False, "cancel"),
        ("TIMEOUT", 1, False, "leave"),
        ("PREEMPTED", 0, False, "requeue"),
        ("CANCELLED", 0, True, "cancel"),
        ("CANCELLED", 1, True, "cancel"),
        ("FORGOTTEN", 0, True, "cancel"),
    ],
)
def test_what_follows_once_a_run_has_left_its_node(state, restarts, advanced, step):
    assert next_step(SlurmJob(state, restarts), 0, advanced) == step


def test_a_job_that_the_server_leaves_on_a_closed_node_runs_on_and_learns_why(monkeypatch):
    monkeypatch.setattr(run_module, "WHILE_CLOSED", 0)
    answers = [{"reason": "it stays"}, Refused(500, "it failed"), Unreachable("it is away")]

    def post(*_, **__):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    agent = SimpleNamespace(
        config=SimpleNamespace(client=lambda: SimpleNamespace(post=post)),
        attempts=SimpleNamespace(all=lambda: [SimpleNamespace(job=1, ended=False, wanted_at=math.inf)]),
    )
    closed = SimpleNamespace(why_closed=lambda: "a fan has stopped", may_be_here=lambda _: bool(answers))
    # With no Slurm, any try at a requeue would raise.
    run = Run(Call(None, 7, 0, processes.read(os.getpid()).identity, 1), agent, None, closed)
    run.state = RunState(1, "running", here=True, output="out")
    run._hold(None)
    assert run.state == RunState(1, "running", "it stays", here=True, output="out")


@pytest.mark.parametrize("want", ["run", "suspend"])
@pytest.mark.parametrize(
    "error", [Refused(500, "it failed"), Refused(401, "who?"), NodemendError("not trusted")], ids=str
)
def test_no_error_of_the_servers_ends_a_call_whose_job_may_be_running(want, error):
    def post(*_, **__):
        raise error

    agent = SimpleNamespace(
        config=SimpleNamespace(client=lambda: SimpleNamespace(post=post)),
        attempts=SimpleNamespace(all=lambda: [SimpleNamespace(job=1, ended=False, wanted_at=math.inf)]),
    )
    run = Run(Call(RunRequest("run", "k", "alice", 1001, JobSpec("/")), 7, 0, (0, 0), 1), agent, None, None)
    assert (run._ask(want), run.state.state) == (False, "pending")


@pytest.mark.parametrize(("then", "step"), [("PENDING", "wait"), ("TIMEOUT", "cancel")])
def test_a_refused_requeue_cancels_the_job_unless_another_call_has_made_it(then, step):
    def requeue(_):
        raise NodemendError("scontrol refuses")

    seen = iter([SlurmJob("TIMEOUT"), SlurmJob(then)])
    server = SimpleNamespace(post=lambda *_, **__: {"state": "suspended", "advanced": True})
    agent = SimpleNamespace(config=SimpleNamespace(client=lambda: server))
    call = Call(RunRequest("run", "k", "alice", 1001, JobSpec("/")), 7, 0, (0, 0), 1, offered=True)
    assert Run(call, agent, SimpleNamespace(job=lambda _: next(seen), requeue=requeue), None)._next_step() == step


BATCH = SlurmJob("RUNNING", requeueable=True)


@pytest.mark.parametrize(
    ("listed", "private", "fenced", "slurmd", "why"),
    [
        ({7: BATCH}, True, False, "", ""),
        ({7: BATCH}, True, False, "its slurmd answers", "its slurmd answers"),
        ({7: BATCH}, False, False, "", "Slurm's job 7 can change what others see"),
        ({7: BATCH, 8: BATCH}, True, False, "", "Slurm's job 8 is there too"),
        ({7: BATCH._replace(restarts=1)}, True, False, "", "Slurm's job 7 is there too"),
        ({7: BATCH._replace(restarts=1, state="COMPLETING")}, True, False, "", ""),
        ({7: BATCH, 8: BATCH._replace(state="COMPLETING")}, True, False, "", "Slurm's job 8 is there too"),
        ({7: SlurmJob("RUNNING")}, True, False, "", "Slurm's job 7 cannot be requeued"),
        ({7: SlurmJob("RUNNING"), 8: BATCH}, False, True, "its slurmd answers", ""),
    ],
)
def test_when_a_silent_node_may_be_set_down(listed, private, fenced, slurmd, why):
    found = obstacle(Rescue("n1", [Stranded(7, 0, private)], True, fenced), SlurmNode(frozenset()), listed, slurmd)
    assert (found[: len(why)], bool(found)) == (why, bool(why))


def test_a_script_that_has_gone_on_past_its_run_is_a_plain_job():
    rescue = Rescue("n1", [Stranded(7, 0, True, left=True)], True)
    assert "is not inside" in obstacle(rescue, SlurmNode(frozenset()), {7: BATCH}, "")


@pytest.mark.parametrize(("state", "standing"), [("STOPPED", "running"), ("COMPLETING", "gone"), (None, "unknown")])
def test_a_sigterm_waits_until_the_controller_says_whether_it_has_taken_the_job_back(tmp_path, state, standing):
    write_script(tmp_path / "squeue", f"echo '7|{state}|0|1001|n1|n1|1|head|9|'" if state else "exit 1")
    slurm, sent = Slurm("n1", str(tmp_path)), []
    agent = SimpleNamespace(config=SimpleNamespace(state_dir=str(tmp_path), client=lambda: None))
    parts = Parts(agent, slurm)
    part = parts._parts[1, 1001] = Part(Place(1, 1001, 7, 0, 0, [1], (0, 0), []), agent, slurm)
    part.signal = lambda number, **_: sent.append(number)
    held = attempt(parts.hold, SimpleNamespace(uid=1001), 1, [signal.SIGTERM])
    assert (part.standing(), bool(sent), bool(held)) == (standing, standing == "running", standing != "unknown")


def test_output_that_cannot_be_passed_on_fails_the_call_only_at_its_end(tmp_path):
    output = Output()
    assert not output.copy(f"{tmp_path}/output", last=False)
    with pytest.raises(NodemendError, match="cannot pass on the command's output"):
        output.copy(f"{tmp_path}/output", last=True)


@pytest.mark.parametrize("given", [{}, {"CUDA_VISIBLE_DEVICES": "1"}], ids=str)
def test_only_slurm_says_which_gpus_its_job_has(given):
    assignment = Assignment(1, 1, "root", 0, JobSpec("/", environment=given, slurm_job=7), ["n1"])
    variables = job_environment(assignment, pwd.getpwuid(0), "/scratch", node_gpus=2, confined=False)
    assert {name: value for name, value in variables.items() if name.startswith(("CUDA", "ROCR"))} == given


@pytest.fixture
def slurm_double(tmp_path):
    """Its squeue knows no ExcNodes, as before Slurm 24.05, and its scontrol notes what it is told."""
    rows = {
        5: "5|RUNNING|0|1001|n1|n1|1|head|9|1|5|1|N/A|0|N/A|\\n6|COMPLETED|0|1001|n1|n1|1|head|9|1|5|0|N/A|0|N/A|",
        9: "9|RUNNING|0|1001|n2|n2|1|head|9|1|9|N/A|8|0|N/A|",
    }
    answers = "".join(f"*--jobs={job}*) printf '{row}\\n';; " for job, row in rows.items())
    write_script(tmp_path / "squeue", f"case \"$*\" in *ExcNodes*) exit 1;; *%x*) echo '5 n[2-3]';; {answers} esac")
    write_script(tmp_path / "scontrol", f'echo "$*" >> {tmp_path}/told')
    return Slurm("n1", str(tmp_path)), lambda: (tmp_path / "told").read_text().splitlines()


def test_a_requeue_names_an_arrays_task_alone_and_a_heterogeneous_job_by_its_leader(slurm_double):
    slurm, told = slurm_double
    slurm.requeue(5)
    slurm.requeue(9)
    assert told() == ["requeue 5_1", "requeue 8"]


def test_an_exclusion_keeps_the_earlier_ones(slurm_double):
    slurm, told = slurm_double
    slurm.exclude(5, ["n1"])
    slurm.exclude(5, [], ["n2"])
    assert told() == ["update JobId=5_1 ExcNodeList=n1,n2,n3", "update JobId=5_1 ExcNodeList=n3"]


def test_the_addresses_of_a_very_wide_job_are_found(tmp_path):
    shown = "printf 'NodeName=%s\\n   NodeAddr=a NodeHostName=h\\n%1000s\\n' $node ."
    write_script(tmp_path / "scontrol", f"IFS=,; for node in $4; do {shown}; done")
    assert len(Slurm("n1", str(tmp_path)).addresses("n[1-1500]")) == 1500


@pytest.mark.parametrize(
    "options",
    [
        "",
        "-n4",
        "-n 4 -l",
        "-ln 4",
        "-K -K1 -I60",
        "--mem 1G --wait 0",
        "--exclusive --ntasks=2",
        "--lab -w n1 --mpi pmix",
    ],
)
def test_the_command_of_an_srun_is_told_from_its_options(options):
    assert split([*options.split(), "./solver", "-n", "3"]) == (options.split(), ["./solver", "-n", "3"])


@pytest.mark.parametrize(("text", "nodes", "layout"), [("2(x3),1", 4, [2, 2, 2, 1]), ("4", 2, None), ("x", 1, None)])
def test_slurms_layout_is_read_or_refused(monkeypatch, text, nodes, layout):
    monkeypatch.setenv("SLURM_TASKS_PER_NODE", text)
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", str(nodes))
    assert attempt(read_layout) == layout
