from ansible_collections.nodemend.hpc.plugins.module_utils.checks.gate import Gate, on_clear, on_fail, on_pass
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.health import Fault
from hypothesis import given
from hypothesis import strategies as st

from tests.checking import check
from tests.properties import seeded

FAULT = Fault("fan", "script", "the fan stands still")


def play(story, step=1, **settings):
    """Feeds the gate a pass for each `.`, a failure for each `F` and a clear for each `C`."""
    rule, gate, seen = check("script", **settings), Gate(), ""
    for moment, letter in enumerate(story):
        if letter == "F":
            gate = on_fail(gate, rule, FAULT, moment * step)
        else:
            gate = on_pass(gate, rule) if letter == "." else on_clear(gate, rule)
        seen += "H" if gate.fault and gate.fault.held else "G" if gate.fault else "."
    return seen, gate


def test_one_pass_does_not_bring_a_node_back():
    assert play(".F.F..")[0] == ".GGGG."


def test_repeated_bouncing_holds_the_node_and_says_so():
    seen, gate = play(".F" * 6 + "....")
    assert seen == "." + "G" * 10 + "H" * 5
    assert gate.fault.message == "the fan stands still (held, because it keeps bouncing: 6 times in 10m)"


def test_bouncing_in_and_out_of_service_holds_it_too_unless_it_is_rare():
    assert play("..F" * 6 + "..")[0].endswith("HHH")
    assert "H" not in play("..F" * 20, step=60)[0]


def test_one_long_failure_is_no_bouncing():
    assert play("." + "F" * 50 + "..")[0] == "." + "G" * 51 + "."


def test_failures_are_counted_until_the_check_has_passed_often_enough():
    assert play(".FF..FF..", failures=3)[0] == "." * 9
    assert play(".F.F.F", failures=3)[0] == ".....G"


def test_a_failure_in_the_first_sweep_gates_whatever_the_count():
    assert play("F", failures=5)[0] == "G"


def test_clear_lifts_the_hold_but_only_a_pass_lifts_the_fault():
    assert play(".F" * 6 + "C.")[0].endswith("HG.")
    assert play(".F" * 6 + "CFF")[0].endswith("HGGG")


@seeded(100)
@given(st.text(".F", max_size=40), st.integers(1, 4), st.integers(1, 4))
def test_a_fault_lifts_only_after_enough_passes_in_a_row(story, failures, passes):
    seen, _ = play(story, failures=failures, passes=passes)
    for at in range(1, len(story)):
        if seen[at] == "." != seen[at - 1]:
            assert story[: at + 1].endswith("." * passes)
        if story[: at + 1].endswith("F" * failures):
            assert seen[at] != "."
