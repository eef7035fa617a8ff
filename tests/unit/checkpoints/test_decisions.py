"""Which jobs are accepted, which nodes suit them, what is kept, and what follows a bad restore."""

from dataclasses import replace

import pytest
from ansible_collections.nodemend.hpc.files.server.checkpoints import matching, recovery
from ansible_collections.nodemend.hpc.files.server.checkpoints.ledger import KEPT, NO_ATTEMPT, Checkpoint, Ledger
from ansible_collections.nodemend.hpc.files.server.checkpoints.protocol import Round
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import Abilities, CheckpointSpec, Image
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec

ABLE = Abilities({"criu": "", "app": ""}, "x86_64", ["avx", "avx2"])


def job(wish=None, directory="/home/a/run", **spec):
    return JobSpec(directory, ["./solve"], checkpoint=CheckpointSpec(**wish or {}), **spec)


def ledger_with(count):
    paths = [f"1-T/checkpoint-{number}" for number in range(1, count + 1)]
    taken = [Checkpoint(n, path, 0, 1, [], 0, "x86_64", ["avx", "avx512f"]) for n, path in enumerate(paths, 1)]
    return Ledger(1, "a", 1000, "1-T", "key", paths, checkpoints=taken[-KEPT:], restoring=taken[-1])


def fail_to_restore(wish, ledger, kind):
    """The ledger of the next attempt, and the verdict."""
    kept, verdict = recovery.after_bad_restore(wish, ledger, kind, "x")
    return replace(ledger, checkpoints=kept, restoring=kept[-1] if kept else None), verdict


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        (job(gpus=1), "GPU; use --engine app"),
        (job({"engine": "criu", "restart": "x"}), "for --engine app"),
        (job({"at_limit": True}), "needs a time limit"),
        (job(directory="/tmp/"), "directory of your own"),
        (job({"writable": ["relative"]}), "not an absolute path"),
        (job(output="/tmp/log"), "/tmp/log would go with the job"),
        (job(nodes=2), "there are 1; n2: the engine criu does not work: criu is not installed"),
    ],
)
def test_a_job_that_cannot_be_served_is_refused_at_once(spec, refusal):
    with pytest.raises(Refused, match=refusal):
        matching.settle(spec, {"n1": ABLE, "n2": Abilities({"criu": "criu is not installed", "app": ""})})


def test_the_user_hears_when_criu_would_take_a_job_off_infiniband():
    nodes = dict.fromkeys(("n1", "n2"), Abilities(ABLE.engines, rdma=True))
    assert "TCP in place of InfiniBand" in matching.settle(job(nodes=2), nodes)[0]
    assert matching.settle(job(), nodes) == []
    gpu_job = job({"restart": "./solve -resume"}, nodes=2, gpus=1)
    assert (matching.settle(gpu_job, nodes), gpu_job.checkpoint.engine) == ([], "app")


def test_processes_move_only_to_a_processor_with_their_instructions():
    checkpoint = ledger_with(1).restoring
    assert "lacks avx512f" in matching.objection(ABLE, "criu", checkpoint)
    assert "it is aarch64" in matching.objection(Abilities(ABLE.engines, "aarch64"), "criu", checkpoint)
    assert matching.objection(ABLE, "app", checkpoint) is None


def test_an_image_with_an_index_goes_to_no_agent_that_would_take_it_for_damaged():
    checkpoint = replace(ledger_with(1).restoring, images=[Image("image", "sum", 1, 1, indexed=True)])
    assert "too old" in matching.objection(ABLE, "app", checkpoint)
    assert matching.objection(replace(ABLE, indexed=True), "app", checkpoint) is None


def test_two_checkpoints_and_the_latest_results_are_kept():
    ledger = ledger_with(3)
    paths = [*ledger.paths, "1-T/attempt-1", "1-T/attempt-2", "1-T/attempt-3", "1-T/checkpoint-4"]
    ledger = replace(ledger, paths=paths, results=paths[-3], volume=paths[-2], round=Round(paths[-1], 1, 1))
    assert ledger.unwanted == ["1-T/checkpoint-1", "1-T/attempt-1"]
    assert "1-T/attempt-3" in replace(ledger, **NO_ATTEMPT).unwanted
    assert "1-T/attempt-2" not in replace(ledger, **NO_ATTEMPT).unwanted


def test_after_the_last_damaged_checkpoint_a_job_starts_from_the_beginning():
    ledger, verdict = fail_to_restore(CheckpointSpec(), ledger_with(2), "damaged")
    assert "goes on from checkpoint 1" in verdict.reason
    assert "from the beginning" in fail_to_restore(CheckpointSpec(), ledger, "damaged")[1].reason


def test_a_last_checkpoint_that_will_not_restore_is_kept_for_a_person_to_look_at():
    ledger = ledger_with(1)
    for expected in (None, None, "failed"):
        ledger, verdict = fail_to_restore(CheckpointSpec(), ledger, "unrestorable")
        assert (verdict and verdict.state) == expected
    assert len(ledger.checkpoints) == 1


def test_a_job_that_goes_on_keeps_its_shape_and_may_change_its_limit():
    old = job({"every": 60, "engine": "criu"}, nodes=2, time_limit=10, nodelist="n[1-2]")
    new = recovery.continuation(old, JobSpec("/elsewhere", time_limit=99, checkpoint=CheckpointSpec(from_job=1)))
    assert (new.directory, new.command, new.nodes, new.time_limit, new.nodelist) == (
        old.directory,
        old.command,
        2,
        99,
        "",
    )
    assert (new.checkpoint.every, new.checkpoint.from_job) == (60, 1)
    with pytest.raises(Refused, match="only as 2 nodes"):
        recovery.continuation(old, JobSpec("/", nodes=3, checkpoint=CheckpointSpec(from_job=1)))


def test_a_failed_restart_command_falls_back_but_never_throws_long_work_away():
    wish, ledger = CheckpointSpec(engine="app"), ledger_with(5)
    assert recovery.restart_failed(wish, ledger, 1, now=5)
    assert not recovery.restart_failed(wish, ledger, 1, now=500)
    ledger, verdict = fail_to_restore(wish, ledger, "restart")
    assert "goes on from checkpoint 4" in verdict.reason
    ledger, verdict = fail_to_restore(wish, ledger, "restart")
    assert (verdict.state, [each.number for each in ledger.checkpoints]) == ("failed", [4])
