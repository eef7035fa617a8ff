"""The soak's checker sees each broken promise, and excuses only what the design allows."""

import pytest

from tests.soak.checker import violations
from tests.soak.history import Fault, History, Mark, Order, Outcome


def rescued_job():
    lost, done = {"number": 1, "outcome": "lost", "exit_code": None}, {"number": 2, "outcome": "exited", "exit_code": 0}
    return History(
        faults=[Fault("power_cut", "n1", 101, 103)],
        ledger=[Mark("start", 1, 1, ["n1"], 100), Mark("start", 1, 2, ["n2"], 104), Mark("end", 1, 2, ["n2"], 106)],
        orders={1: Order("long", output="42")},
        outcomes={1: Outcome("completed", "", [lost, done], "42")},
    )


def test_a_job_may_start_again_after_a_power_cut():
    assert violations(rescued_job()) == []


def test_a_job_that_failed_on_a_sick_node_may_start_again():
    history = rescued_job()
    history.faults[0].kind, history.outcomes[1].history[0]["exit_code"] = "full_disk", 3
    assert violations(history) == []


@pytest.mark.parametrize(
    ("spoil", "seen"),
    [
        (lambda history: history.outcomes.clear(), "is lost"),
        (lambda history: history.orders.clear(), "never acknowledged"),
        (lambda history: setattr(history.outcomes[1], "state", "running"), "never ended"),
        (lambda history: setattr(history.outcomes[1], "state", "cancelled"), "should have been completed"),
        (lambda history: setattr(history.outcomes[1], "output", "4242"), "wrong output"),
        (lambda history: setattr(history.orders[1], "result", "abc"), "wrong result"),
        (lambda history: history.ledger.pop(), "never reached its end"),
        (lambda history: history.ledger.append(Mark("overlap", 1, 2, ["n2"], 104)), "two attempts alive"),
        (lambda history: history.outcomes[1].history[0].update(outcome="exited", exit_code=0), "ran again"),
        (lambda history: history.ledger.append(Mark("start", 1, 2, ["n2"], 105)), "attempt 2 after attempt 2"),
        (lambda history: setattr(history.faults[0], "kind", "kill_daemon"), "no node or supervisor had died"),
        (lambda history: setattr(history.faults[0], "kind", "full_disk"), "no node or supervisor had died"),
        (lambda history: setattr(history.faults[0], "host", "n3"), "no node or supervisor had died"),
        (lambda history: history.deaths.append(("server", 102)), "exited by itself"),
    ],
)
def test_each_broken_promise_is_seen(spoil, seen):
    history = rescued_job()
    spoil(history)
    (violation,) = violations(history)
    assert seen in violation
