"""Whom the kernel would kill, by its own formula: a process's thousandths of the memory plus its adjustment."""

from ansible_collections.nodemend.hpc.files.agent.supervisor.memory_share import adjustment
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded

TOTAL = 1_000_000
amounts = st.integers(1, TOTAL // 2)


@seeded(200)
@given(amounts, amounts, amounts)
def test_the_smallest_process_of_a_job_past_its_share_dies_before_any_of_a_job_within(used, room, excess):
    within = 1000 * used / TOTAL + adjustment(used, used + room, TOTAL)
    assert adjustment(room + excess, room, TOTAL) >= within


@seeded(200)
@given(amounts, amounts)
def test_a_job_that_named_no_memory_dies_before_one_that_did(used, share):
    """With only a hundredth of the node's memory left to the system, the other job holds all the rest."""
    assert adjustment(used, share, TOTAL) >= 1000 * (0.99 * TOTAL - used) / TOTAL
