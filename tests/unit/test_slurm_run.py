import os
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.agent.slurm import run as run_module
from ansible_collections.nodemend.hpc.files.agent.slurm.control import SlurmJob
from ansible_collections.nodemend.hpc.files.agent.slurm.run import Call, Run, next_step
from ansible_collections.nodemend.hpc.files.common.messages.slurm import RunState
from ansible_collections.nodemend.hpc.plugins.module_utils import processes
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused, Unreachable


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
        attempts=SimpleNamespace(all=lambda: [SimpleNamespace(job=1, ended=False)]),
    )
    closed = SimpleNamespace(why_closed=lambda: "a fan has stopped", may_be_here=lambda _: bool(answers))
    # With no Slurm, any try at a requeue would raise.
    run = Run(Call(None, 7, 0, processes.read(os.getpid()).identity, 1), agent, None, closed)
    run.state = RunState(1, "running", here=True, output="out")
    run._hold(None)
    assert run.state == RunState(1, "running", "it stays", here=True, output="out")
