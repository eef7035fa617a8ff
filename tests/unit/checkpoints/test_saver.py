"""Orders of events on one node's part in a checkpoint: the real Saver, with doubles for the job, worker and clock."""

import json
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback
from ansible_collections.nodemend.hpc.files.agent.supervisor.checkpointed import saver as module
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import STEPS, Image, RoundOrder
from ansible_collections.nodemend.hpc.plugins.module_utils.records import to_json
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

TIMEOUT = 60


class JobDouble:
    """Notes what is done to it, and objects to a step that would spoil a checkpoint."""

    def __init__(self):
        self.frozen, self.places, self.dumped, self.log = False, set(), set(), []
        self.advises = False
        self.engine = SimpleNamespace(restores_processes=True, interrupt=lambda: self.log.append("interrupt"))

    def prepare(self, directory):
        self.places.add(directory)
        return directory, 1, self.advises

    def copy_ahead(self, place):
        assert not self.frozen
        assert place in self.places
        return 0.25

    def freeze(self):
        self.frozen = True

    def dump(self, place):
        assert self.frozen
        assert place in self.places
        self.dumped.add(place)
        return 1

    def thaw(self):
        self.frozen = False

    def store(self, place, directory, copied, base):
        assert place == directory, "the images of another round"
        assert place in self.dumped
        return Image(directory, "sum", 1, 1)

    def discard(self, place):
        self.places.discard(place)
        self.dumped.discard(place)


class WorkerDouble:
    """Holds a step until the test lets it end."""

    def __init__(self, on_error):
        self.on_error, self.doing = on_error, ""

    def start(self, name, work, then, on_error=None):
        assert not self.doing
        self.doing, self.step = name, (work, then, on_error or self.on_error)

    def cancel(self):
        self.doing = ""


class Rig:
    def __init__(self, monkeypatch):
        self.now, self.beat, self.job, self.given_up = 1000.0, 0, JobDouble(), []
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(module, "Worker", self._make_worker)
        self.saver = module.Saver(self.job, None, lambda: None, self.given_up.append)

    def _make_worker(self, loop, on_error):
        self.worker = WorkerDouble(on_error)
        return self.worker

    def order(self, step, name="1", hold=False):
        self.beat += 1
        self.saver.follow(step and RoundOrder(name, step, f"round-{name}", TIMEOUT, hold, self.beat))

    def end_step(self, error=None):
        if doing := self.worker.doing:
            self.worker.doing, (work, then, on_error) = "", self.worker.step
            self.job.log.append(doing)
            # A freeze that fails may have frozen some of the processes.
            self.job.frozen |= doing == "freeze"
            on_error(error) if error else then(json.loads(to_json(work())))

    def end_steps(self):
        while self.worker.doing:
            self.end_step()

    def wait(self, seconds):
        self.now += seconds
        self.saver.tick()

    def reach(self, step, **order):
        self.order(step, **order)
        self.end_steps()
        return self.saver.progress


@pytest.fixture
def rig(monkeypatch):
    return Rig(monkeypatch)


def test_no_step_is_taken_before_it_is_ordered_and_the_job_runs_while_its_image_is_stored(rig):
    for step, frozen in zip(STEPS, (False, True, True, False), strict=True):
        assert (rig.reach(step).done, rig.job.frozen) == (step, frozen)
        rig.wait(1)
    assert rig.job.log == ["prepare", "freeze", "dump", "thaw", "store"]
    assert (rig.saver.progress.image.path, rig.saver.progress.pause, rig.job.places) == ("round-1", 2, set())


def test_a_repeated_order_repeats_no_step(rig):
    for _ in range(3):
        rig.reach("dump")
    assert rig.job.log == ["prepare", "freeze", "dump"]


def test_a_held_job_stays_frozen_past_the_timeout_until_the_order_is_withdrawn(rig):
    for _ in range(TIMEOUT):
        assert not rig.reach("store", hold=True).error
        rig.wait(2)
        assert rig.job.frozen
    rig.reach(None)
    assert not rig.job.frozen


def test_a_silent_server_gets_the_job_thawed_and_a_late_order_stores_nothing(rig):
    rig.reach("dump")
    rig.wait(module.LEASE + 1)
    progress = rig.reach("store")
    assert "not heard" in progress.error
    assert (progress.image, rig.job.frozen, rig.job.places) == (None, False, set())


def test_a_dump_that_is_no_longer_wanted_is_killed_only_at_its_deadline(rig):
    rig.reach("freeze")
    rig.order("dump")
    rig.order(None)
    rig.wait(TIMEOUT - 1)
    assert rig.saver.dumping
    rig.wait(2)
    rig.end_steps()
    assert (rig.job.log[-3:], rig.saver.interrupted_at) == (["interrupt", "thaw", "discard"], rig.now)


def test_a_job_whose_dump_was_killed_is_given_up_and_never_thawed(rig):
    rig.reach("freeze")
    rig.order("dump")
    rig.end_step(Setback("interrupted", "CRIU was killed"))
    rig.wait(1000)
    assert (len(rig.given_up), rig.job.frozen, rig.worker.doing) == (1, True, "")


@pytest.mark.parametrize("hold", [False, True])
def test_memory_is_copied_ahead_only_of_a_pause_that_ends_and_counts_in_it(rig, hold):
    rig.job.advises = True
    for step in STEPS:
        progress = rig.reach(step, hold=hold)
    assert ("copy_ahead" in rig.job.log, progress.pause) == ((False, 0) if hold else (True, 0.25))


@pytest.mark.parametrize("withdrawn", [False, True])
def test_a_copy_ahead_is_killed_only_at_its_deadline(rig, withdrawn):
    rig.job.advises = True
    rig.order("prepare")
    rig.end_step()
    rig.order(None if withdrawn else "prepare")
    rig.wait(TIMEOUT - 1)
    assert (rig.saver.dumping, rig.saver.progress.size) == (True, 1)
    rig.wait(2)
    rig.end_steps()
    assert (rig.job.log, rig.saver.interrupted_at) == (["prepare", "discard"], rig.now)
    assert rig.saver.progress.error


def test_a_job_whose_copy_ahead_was_killed_is_given_up(rig):
    rig.job.advises = True
    rig.order("prepare")
    rig.end_step()
    rig.end_step(Setback("interrupted", "CRIU was killed"))
    assert len(rig.given_up) == 1


def test_a_thaw_that_fails_is_tried_again(rig):
    rig.reach("freeze")
    rig.order(None)
    rig.end_step(NodemendError("busy"))
    rig.wait(2)
    rig.end_steps()
    assert not rig.job.frozen


def test_a_round_that_was_withdrawn_does_not_go_on_when_it_is_ordered_again(rig):
    rig.reach("freeze")
    rig.reach(None)
    assert rig.reach("dump").error
    assert "dump" not in rig.job.log


EVENTS = st.one_of(
    st.tuples(st.just("order"), st.sampled_from([*STEPS, None]), st.sampled_from("12"), st.booleans()),
    st.tuples(st.just("end_step"), st.sampled_from([None, None, None, NodemendError("failed")])),
    st.tuples(st.just("end_steps")),
    st.tuples(st.just("wait"), st.sampled_from([0.2, 2, module.LEASE + 1, TIMEOUT + 1])),
)


@seeded(400)
@given(st.lists(EVENTS, max_size=25), st.booleans())
def test_after_any_events_the_job_is_not_left_frozen_and_the_next_round_succeeds(monkeypatch, events, ahead):
    rig, furthest = Rig(monkeypatch), {}
    rig.job.advises = ahead
    for name, *arguments in events:
        if name == "order" and arguments[0]:
            # The server's steps within a round only go forward.
            arguments[0] = furthest[arguments[1]] = max(
                arguments[0], furthest.get(arguments[1], STEPS[0]), key=STEPS.index
            )
        getattr(rig, name)(*arguments)
        assert rig.saver.frozen or not rig.job.frozen
    for _ in range(3):
        rig.end_steps()
        rig.wait(TIMEOUT + 1)
    rig.end_steps()
    assert not rig.job.frozen
    assert rig.reach("store", name="last").image.path == "round-last"
    assert not rig.job.frozen
