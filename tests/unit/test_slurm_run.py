import pytest
from ansible_collections.nodemend.hpc.files.agent.slurm.control import SlurmJob
from ansible_collections.nodemend.hpc.files.agent.slurm.run import next_step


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
