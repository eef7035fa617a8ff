import pytest
from ansible_collections.nodemend.hpc.files.server.jobs.dependencies import weigh
from ansible_collections.nodemend.hpc.files.server.jobs.records import Ending
from ansible_collections.nodemend.hpc.files.server.jobs.verdict import judge
from ansible_collections.nodemend.hpc.files.server.nodes.storm import storm_members
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.jobs import JobSpec


@pytest.mark.parametrize(
    ("ending", "spec", "setbacks", "state", "setback"),
    [
        (Ending("exited", 0), {}, {}, "completed", None),
        (Ending("exited", 1), {}, {"lost": 4, "declined": 9}, "failed", None),
        (Ending("exited", 1), {"retries": 1}, {"lost": 4}, "pending", "failed"),
        (Ending("exited", 1), {"retries": 1}, {"failed": 1}, "failed", None),
        (Ending("timeout", 143), {"retries": 3}, {}, "timeout", None),
        (Ending("declined"), {"requeue": False}, {"declined": 500}, "pending", "declined"),
        (Ending("refused"), {}, {"refused": 1}, "pending", "refused"),
        (Ending("refused"), {}, {"refused": 2}, "failed", None),
        (Ending("lost"), {}, {"lost": 9}, "pending", "lost"),
        (Ending("lost"), {}, {"lost": 10}, "failed", None),
        (Ending("lost"), {"requeue": False}, {}, "failed", None),
        (Ending("lost", 1), {}, {"sickened": 1}, "pending", "sickened"),
        (Ending("lost", 1), {}, {"sickened": 2}, "failed", None),
    ],
)
def test_only_the_jobs_own_failure_costs_a_retry(ending, spec, setbacks, state, setback):
    verdict = judge(JobSpec("/", **spec), ending, setbacks, suitable_nodes=10)
    assert (verdict.state, verdict.setback) == (state, setback)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ({"pending", "completed"}, "open open open open"),
        ({"running", "failed"}, "met open never open"),
        ({"completed"}, "met met met never"),
        ({"completed", "timeout"}, "met met never met"),
    ],
)
def test_dependencies(states, expected):
    assert [weigh(when, states) for when in ("after", "afterany", "afterok", "afternotok")] == expected.split()


def test_a_storm_takes_many_nodes_at_once_and_lasts_while_they_are_in_trouble():
    eight = dict.fromkeys("abcdefgh", 1000)
    assert storm_members(eight, 10, (), 1010) == set(eight)
    assert storm_members(eight, 10, eight, 99999) == set(eight)
    assert not storm_members(eight, 10, (), 99999)
    assert not storm_members(eight, 100, (), 1010)
    assert not storm_members({"a": 1000}, 2, eight, 1010)
