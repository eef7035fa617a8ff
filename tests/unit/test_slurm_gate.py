import pytest
from ansible_collections.nodemend.hpc.files.agent.slurm.control import SlurmNode, parse_node, parse_reservations
from ansible_collections.nodemend.hpc.files.agent.slurm.gate import DOWN_REASON, MARK, plan
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

OURS = f"{MARK} disk: 12 MiB free"


def node(state, reason=""):
    return SlurmNode(frozenset(state.split("+")), reason)


@pytest.mark.parametrize(
    ("state", "reason", "why", "action"),
    [
        ("IDLE", "", "", "rest"),
        ("MIXED", "", "disk: 12 MiB free", "drain"),
        ("MIXED+DRAIN", OURS, "disk: 9.5 MiB free", "wait"),
        ("MIXED+DRAIN", OURS, "mount: /home is missing", "drain"),
        ("IDLE+DRAIN", OURS, "", "resume"),
        ("IDLE", OURS, "", "rest"),
        ("IDLE", OURS, "disk: 12 MiB free", "drain"),
        ("DOWN", OURS, "", "rest"),
        ("DOWN+DRAIN", OURS, "", "resume"),
        ("DOWN", DOWN_REASON, "", "resume"),
        ("DOWN", DOWN_REASON, "disk: full", "drain"),
        ("DOWN", "Node unexpectedly rebooted", "", "rest"),
        ("IDLE+DRAIN+REBOOT_REQUESTED", OURS, "", "wait"),
        ("IDLE+DRAIN", "new fans", "", "rest"),
        ("IDLE+DRAIN", "new fans", "disk: full", "wait"),
        ("DOWN", "Not responding", "disk: full", "wait"),
    ],
)
def test_what_slurm_is_told(state, reason, why, action):
    assert plan(node(state, reason), why).action == action


@pytest.mark.parametrize(("reason", "action"), [("Node unexpectedly rebooted", "resume"), ("bad fans", "rest")])
def test_after_a_repairs_reboot_only_slurms_own_down_is_lifted(reason, action):
    assert plan(node("DOWN", reason), "", our_boot=True).action == action


@seeded(100)
@given(st.sampled_from(["IDLE+DRAIN", "DOWN", "ALLOCATED+FAIL"]), st.text(), st.text())
def test_an_admins_drain_is_neither_replaced_nor_lifted(state, reason, why):
    if not reason.startswith(MARK):
        assert plan(node(state, reason), why).action in ("wait", "rest")


@seeded(100)
@given(st.text(min_size=1))
def test_any_reason_is_one_line_that_we_know_again_as_ours(why):
    reason = plan(node("IDLE"), why).reason
    shown = f"NodeName=n1\n   State=IDLE+DRAIN Weight=1\n   Reason={reason} [root@2027-01-02T08:54:47]\n   Comment=x\n"
    assert reason.isprintable()
    assert plan(parse_node(shown), why).action == "wait"
    assert plan(parse_node(shown), "").action == "resume"


def test_only_reservations_for_maintenance_are_read():
    shown = (
        "ReservationName=bios StartTime=100 EndTime=160 Nodes=n[1-2] Flags=MAINT,SPEC_NODES Comment=EndTime=5\n"
        "ReservationName=course StartTime=100 EndTime=160 Nodes=n3 Flags=SPEC_NODES Comment=Flags=MAINT\n"
        "ReservationName=licences StartTime=100 EndTime=160 Nodes=(null) Flags=MAINT,ANY_NODES\n"
    )
    assert [vars(each) for each in parse_reservations(shown)] == [
        {"name": "bios", "start": 100, "end": 160, "nodes": "n[1-2]"}
    ]
    assert parse_reservations("No reservations in the system\n") == []
