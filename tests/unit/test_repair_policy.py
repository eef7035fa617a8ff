"""The repair policy, which needs no clock and no server."""

from dataclasses import replace

import pytest
from ansible_collections.nodemend.hpc.files.common.ladders import STOCK_PLAYBOOKS, Policy
from ansible_collections.nodemend.hpc.files.runner.config import STOCK_DIR
from ansible_collections.nodemend.hpc.files.server.repairs.policy import (
    DAY,
    Incident,
    NodeView,
    Repair,
    breaker_open,
    decide,
)
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.health import Fault
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

EVERYTHING = ["reboot", "power_cycle", "fence"]


def policy(**settings):
    return build(Policy, settings)


def incident(name, **state):
    return Incident("n1", Fault(name, name.partition(":")[0], "broken"), 0, **state)


def climb(rules, fault, node):
    """The playbooks that run against a fault which nothing mends."""
    case, played = incident(fault), []
    while (decision := decide(rules, case, node, now=DAY)).action == "run":
        played.append(decision.rung.playbook)
        case = replace(case, tries=case.tries + 1)
    assert decision.action == "hold"
    return played


def test_reboot_and_power_are_off_until_enabled():
    assert climb(policy(), "memory", NodeView()) == ["clean_node", "collect_diagnostics"]
    assert climb(policy(ladders={"gpu": ["nodemend.hpc.reboot"]}), "gpu", NodeView()) == []
    assert climb(policy(), "down", NodeView(up=False)) == []
    assert climb(policy(enable=EVERYTHING), "memory", NodeView())[-1] == "reboot"
    assert climb(policy(enable=EVERYTHING), "down", NodeView(up=False, jobs=3)) == ["power_cycle", "fence", "fence"]


def test_the_nearest_ladder_wins():
    rules = policy(attempts=1, ladders={"*": ["any"], "disk": ["kind"], "disk:/s*": ["glob"], "disk:/srv": ["name"]})
    found = [climb(rules, fault, NodeView()) for fault in ("disk:/srv", "disk:/scratch", "disk:/tmp", "fan")]
    assert found == [["name"], ["glob"], ["kind"], ["any"]]
    assert climb(rules, "down", NodeView(up=False)) == []


@seeded(100)
@given(
    fault=st.sampled_from(["disk", "mount:/x", "gpu", "down", "fan"]),
    tries=st.integers(0, 4),
    node=st.builds(
        NodeView,
        st.booleans(),
        st.booleans(),
        st.booleans(),
        st.booleans(),
        st.integers(0, 1),
        recovering=st.booleans(),
    ),
    pause=st.sampled_from(["", "paused"]),
    storm=st.booleans(),
    now=st.sampled_from([0, 10, 1000]),
)
def test_whatever_runs_was_allowed_to(fault, tries, node, pause, storm, now):
    decision = decide(policy(enable=EVERYTHING), incident(fault, tries=tries, not_before=5), node, now, pause, storm)
    if decision.action == "run":
        assert not (pause or node.drained or node.observing or now < 5)
        assert not node.up if fault == "down" else node.up and node.swept and not node.recovering
        assert not decision.rung.disruptive or not (storm or (node.jobs and fault != "down"))


def test_a_node_that_keeps_needing_repairs_is_held_until_the_day_has_passed_or_an_operator_retries():
    rules = policy(enable=["reboot"], ladders={"gpu": ["reboot"]}, daily_limit=4)
    reboots = [Repair(n, "n1", "gpu", "", "reboot", True, 0, 0, outcome="repaired", counted_from=100) for n in range(4)]
    assert decide(rules, incident("gpu"), NodeView(repairs=reboots[:3]), 200).action == "hold"
    assert decide(rules, incident("disk"), NodeView(repairs=reboots[:3]), 200).action == "run"
    assert decide(rules, incident("disk"), NodeView(repairs=reboots), 200).action == "hold"
    assert decide(rules, incident("gpu"), NodeView(repairs=reboots), DAY + 200).action == "run"
    assert decide(rules, incident("gpu", released=150), NodeView(repairs=reboots), 200).action == "run"


@pytest.mark.parametrize(
    ("was_open", "opened", "nodes", "expected"),
    [
        (False, [1000] * 8, 10, True),
        (False, [1000], 2, False),
        (False, [1000] * 8, 1000, False),
        (False, [0, 0, 1000], 10, False),
        (True, [0, 0, 0], 10, True),
        (True, [0, 0], 10, False),
    ],
)
def test_the_breaker_trips_on_faults_that_come_together_and_stays_while_they_last(was_open, opened, nodes, expected):
    assert breaker_open(policy(), was_open, opened, nodes, now=1000) is expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ladders": {"disk": [{"playbook": "x", "atempts": 2}]}}, "did you mean 'attempts'"),
        ({"ladders": {"disk": "free_disk"}}, "expected a list"),
        ({"ladders": {"disk": ["fence"]}}, "only for the ladder named down"),
        ({"enable": ["rebot"]}, "did you mean 'reboot'"),
        ({"concurrency": 0}, "at least 1"),
        ({"breaker_share": 0.3}, "not a percentage"),
    ],
)
def test_a_wrong_policy_is_refused_by_name(settings, words):
    with pytest.raises(NodemendError, match=words):
        policy(**settings)


def test_each_stock_playbook_exists():
    assert {path.stem for path in STOCK_DIR.glob("*.yml")} >= STOCK_PLAYBOOKS.keys()
