"""The state machine, and proof that it finds the faults that it was built to find."""

import pytest
from ansible_collections.nodemend.hpc.files.server.checkpoints.admission import CheckpointAdmission
from ansible_collections.nodemend.hpc.files.server.checkpoints.resumption import Resumption
from ansible_collections.nodemend.hpc.files.server.jobs.attempts import Attempts
from ansible_collections.nodemend.hpc.files.server.nodes.liveness import Liveness
from ansible_collections.nodemend.hpc.files.server.store.store import Store

from tests.in_process import ROUTES_BY_PATH
from tests.unit.server import machine

EXAMPLES, SEED = 45, 1


def test_a_restart_changes_nothing_and_the_promises_hold():
    machine.run(EXAMPLES, SEED)
    reached = {"checkpoint", "job_suspended", "job_restored", "checkpoint_unusable", "fenced", "storm", "repaired"}
    assert reached <= machine.SEEN.keys()


def unsaved(monkeypatch, owner, name, when=lambda *_: True):
    """Make a method change its records in memory alone."""
    method = getattr(owner, name)

    def forgetful(*arguments):
        with monkeypatch.context() as patch:
            if when(*arguments):
                patch.setattr(Store, "defer", lambda *_: None)
            return method(*arguments)

    monkeypatch.setattr(owner, name, forgetful)


def an_inherited_checkpoint_is_not_saved(monkeypatch):
    unsaved(monkeypatch, CheckpointAdmission, "inherit")


def the_cancel_of_a_stopping_job_is_not_saved(monkeypatch):
    unsaved(monkeypatch, Attempts, "cancel", lambda _, job, reason: job.record.current and job.attempt.ending)


def a_node_whose_agent_was_stopped_never_counts_as_dead(monkeypatch):
    follow = Liveness.follow
    monkeypatch.setattr(Liveness, "follow", lambda self, node: node.record.silent or follow(self, node))


def a_node_that_has_not_polled_can_be_fenced(monkeypatch):
    route = ROUTES_BY_PATH["POST", "/v1/nodes/fence"]

    async def fence(self, call, body):
        if (node := self.nodes.one(body.nodes)).session.polling:
            return await route.handler(self, call, body)
        return self.attempts.fence(node, "by an operator")

    fence.__qualname__ = route.handler.__qualname__
    monkeypatch.setitem(ROUTES_BY_PATH, ("POST", "/v1/nodes/fence"), type(route)(**vars(route) | {"handler": fence}))


def the_verdict_on_a_failed_restart_command_is_not_saved(monkeypatch):
    note = Resumption.note_setback

    def in_memory(self, job, *arguments):
        note(self, job, *arguments)
        kept = self.ledgers.of(job)
        self.ledgers.update(job.id, verdict=None)
        self.ledgers.open[job.id] = kept

    monkeypatch.setattr(Resumption, "note_setback", in_memory)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        an_inherited_checkpoint_is_not_saved,
        the_cancel_of_a_stopping_job_is_not_saved,
        a_node_whose_agent_was_stopped_never_counts_as_dead,
        a_node_that_has_not_polled_can_be_fenced,
        the_verdict_on_a_failed_restart_command_is_not_saved,
    ],
)
def test_the_same_run_fails_with_a_fault_put_in(fault, monkeypatch):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=r"its twin|promise"):
        machine.run(EXAMPLES, SEED)
