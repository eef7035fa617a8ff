"""The checkpoint protocol, against nodes and a file server that do their steps in any order, or fail."""

from dataclasses import replace

import pytest
from ansible_collections.nodemend.hpc.files.server.checkpoints.protocol import Failed, Round, Taken, advance, stage_of
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import Image, Progress, RoundProgress
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

NODES = ("n1", "n2", "n3")
IMAGE = Image("image", "0" * 64, 10, 10)


@seeded(300)
@given(st.randoms(use_true_random=True), st.sampled_from([0, 0.05]))
def test_a_checkpoint_counts_only_if_all_was_saved_at_one_instant(random, mishap):
    now, truth, heard = Round("c", 60, 60), {node: RoundProgress("c") for node in NODES}, dict.fromkeys(NODES)
    frozen, saved_while_frozen = set(), []
    for _ in range(2000):
        actor = random.choice([*NODES, "storage"])
        if actor == "storage":
            if now.step == "dump" and not now.snapshotted:
                saved_while_frozen.append(len(frozen))
            now = replace(now, reserved=True, snapshotted=now.snapshotted or now.step == "dump")
        elif random.random() < 0.5:
            heard[actor] = truth[actor]
        elif actor in frozen and random.random() < mishap:
            frozen.remove(actor)
            truth[actor] = replace(truth[actor], error="thawed at its deadline")
        elif now.step and truth[actor].done != now.step and not truth[actor].error:
            if now.step == "dump":
                saved_while_frozen.append(len(frozen))
            frozen = frozen | {actor} if now.step == "freeze" else frozen - {actor} if now.step == "store" else frozen
            truth[actor] = replace(truth[actor], done=now.step, image=IMAGE if now.step == "store" else None)
        now = advance(now, heard, 0)
        if not isinstance(now, Round):
            break
    if isinstance(now, Taken):
        assert saved_while_frozen == [len(NODES)] * (len(NODES) + 1)
        assert not any(answer.error for answer in truth.values())
    else:
        assert isinstance(now, Failed)
        assert any(answer.error for answer in truth.values())


def test_answers_about_an_earlier_round_count_for_nothing():
    now = Round("new", 60, 60, step="freeze", reserved=True)
    assert advance(now, {"n1": RoundProgress("old", "freeze", error="long ago")}, 1) == now


def test_a_step_that_hangs_names_who_is_awaited():
    now = Round("c", 60, 60, step="dump", reserved=True)
    answers = {"n1": RoundProgress("c", "dump"), "n2": RoundProgress("c", "freeze")}
    assert advance(now, answers, 61) == Failed("n2, the file server did not finish the step dump within 1m")


def test_a_large_job_may_stay_frozen_longer_and_store_for_as_long_as_it_gets_on():
    now = advance(
        Round("c", 60, 60, step="prepare", reserved=True), {"n1": RoundProgress("c", "prepare", size=10**10)}, 0
    )
    assert now.deadline == 560
    now = replace(now, step="store", snapshotted=True)
    for hour in range(1, 4):
        now = advance(now, {"n1": RoundProgress("c", "dump", copied=hour)}, 3600 * hour)
    assert isinstance(advance(now, {"n1": RoundProgress("c", "dump", copied=3)}, 3600 * 4), Failed)


@pytest.mark.parametrize(
    ("first", "second", "settled", "stage"),
    [
        (Progress("set_up"), Progress("wait"), True, "set_up"),
        (Progress("set_up"), Progress("set_up"), True, "connect"),
        (Progress("run", exit_code=0), Progress("connect"), True, "run"),
        (Progress("run"), Progress("run"), True, "run"),
        (Progress("run", at_limit=True), Progress("run"), False, "run"),
        (Progress("run", at_limit=True), Progress("run"), True, "wind_up"),
        # A dead node never answers, so the error that it caused is never taken for the job's end.
        (Progress("wind_up", exit_code=1), Progress("run"), True, "wind_up"),
        (Progress("wind_up", exit_code=1), Progress("wind_up"), True, "deliver"),
    ],
)
def test_a_stage_begins_when_all_nodes_have_done_the_last(first, second, settled, stage):
    assert stage_of([first, second], volume_ready=True, limit_settled=settled) == stage
    assert stage_of([first, second], volume_ready=False, limit_settled=settled) == "wait"


def test_a_node_that_copies_ahead_has_time_in_proportion_to_its_size():
    now, answers = Round("c", 60, 60, step="prepare", reserved=True), {"n1": RoundProgress("c", size=2 * 10**9)}
    assert advance(now, answers, 159) == now
    assert advance(now, answers, 161) == Failed("n1 did not finish the step prepare within 2m 40s")
