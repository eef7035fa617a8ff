import itertools
import math

from ansible_collections.nodemend.hpc.files.common.messages.agent import Capacity
from ansible_collections.nodemend.hpc.files.server.jobs.lanes import Want
from ansible_collections.nodemend.hpc.files.server.jobs.resources import Host, Need
from ansible_collections.nodemend.hpc.files.server.jobs.scheduler import Scheduler
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded


def scheduler_of(*capacities):
    scheduler = Scheduler({}, {}, lambda _: 0)
    for index, capacity in enumerate(capacities):
        scheduler.refresh(Host(f"n{index}", capacity, usable=True))
    return scheduler


def started(scheduler, now=0):
    return [placement.job for placement in scheduler.plan(now)]


def test_users_take_turns_within_a_rank():
    scheduler = scheduler_of(Capacity(5))
    for job, user in enumerate("aaaabb", 1):
        scheduler.add(Want(job, user, Need()))
    scheduler.add(Want(7, "a", Need(), rank=1))
    assert started(scheduler) == [7, 5, 1, 6, 2]


def test_a_job_that_would_reach_into_a_hosts_closing_holds_up_no_shorter_one():
    scheduler = scheduler_of()
    scheduler.refresh(Host("n0", Capacity(4), usable=True, closes=1000, closes_for="maintenance"))
    scheduler.add(long := Want(1, "a", Need(), time_limit=1010))
    scheduler.add(Want(2, "a", Need(), time_limit=990))
    scheduler.add(Want(3, "a", Need()))
    assert started(scheduler) == [2]
    assert scheduler.explain(long) == "waiting: its time limit reaches into the maintenance"


def test_only_a_job_that_ends_in_time_goes_ahead_of_a_wide_one():
    scheduler = scheduler_of(Capacity(1), Capacity(1))
    scheduler.add(Want(1, "a", Need(), time_limit=100))
    assert started(scheduler) == [1]
    scheduler.add(wide := Want(2, "a", Need(nodes=2)))
    scheduler.add(long := Want(3, "b", Need(), time_limit=5000))
    scheduler.add(Want(4, "b", Need()))
    assert started(scheduler, 10) == []
    assert scheduler.explain(wide) == "waiting for 1 slot on each of 2 nodes to come free"
    assert "reserved for job 2" in scheduler.explain(long)
    scheduler.add(Want(5, "b", Need(), time_limit=90))
    assert started(scheduler, 10) == [5]


def test_preemption_picks_no_more_victims_than_it_takes():
    scheduler = scheduler_of(Capacity(2), Capacity(2))
    for job, slots in ((1, 1), (2, 1), (3, 2)):
        scheduler.add(Want(job, "a", Need(slots=slots)))
    started(scheduler)
    urgent = Want(9, "b", Need(slots=2), priority=1)
    assert scheduler.victims(urgent, [1, 2, 3], ()) == [3]
    assert scheduler.victims(urgent, [1, 2], ()) == [1, 2]
    assert scheduler.victims(urgent, [1], ()) == []
    assert scheduler.victims(urgent, [1, 2], [3]) == []


capacities = st.builds(Capacity, st.integers(1, 4), st.integers(0, 8), st.integers(0, 2), st.sampled_from([[], ["x"]]))
needs = st.builds(
    Need,
    nodes=st.integers(1, 3),
    slots=st.integers(1, 3),
    memory=st.sampled_from([0, 0, 2, 5]),
    gpus=st.sampled_from([0, 0, 1]),
    exclusive=st.sampled_from([False, False, True]),
    labels=st.sampled_from([frozenset(), frozenset(), frozenset("x")]),
    only=st.sampled_from([None, None, frozenset(["n0", "n1"])]),
)
kinds = st.tuples(st.sampled_from("abc"), needs, st.integers(1, 5), st.sampled_from([0, 3, math.inf]))


@seeded(150)
@given(st.lists(capacities, min_size=1, max_size=4), st.lists(kinds, min_size=1, max_size=8))
def test_it_never_overcommits_and_never_starves_a_job(sizes, drawn):
    """Jobs of every kind arrive at each step, faster than the cluster can run them. The first ones must all start."""
    scheduler = scheduler_of(*sizes)
    hosts = scheduler.hosts
    possible = [kind for kind in drawn if sum(host.could_hold(kind[1]) for host in hosts.values()) >= kind[1].nodes]
    possible.append(("d", Need(), 2, math.inf))
    numbers, jobs, running, early = itertools.count(1), {}, {}, set()
    for now in range(2000):
        for job, (ends, shares) in list(running.items()):
            if ends <= now:
                del running[job]
                for name in shares:
                    scheduler.release(name, job)
        for user, need, takes, slack in possible:
            jobs[job := next(numbers)] = need, takes
            scheduler.add(Want(job, user, need, time_limit=takes + slack))
            early.update([job] if now < 3 else [])
        for placement in scheduler.plan(now):
            need, takes = jobs.pop(placement.job)
            assert len(placement.shares) == need.nodes
            for name, share in placement.shares.items():
                assert len(share.slots) == (hosts[name].capacity.slots if need.exclusive else need.slots)
                assert (len(share.gpus), share.memory) == (need.gpus, need.memory)
                assert need.labels <= set(hosts[name].capacity.labels)
                assert need.only is None or name in need.only
            running[placement.job] = now + takes, placement.shares
            early.discard(placement.job)
        for name, host in hosts.items():
            held = [shares[name] for _, shares in running.values() if name in shares]
            assert sum(share.memory for share in held) <= host.capacity.memory
            for resource in ("slots", "gpus"):
                taken = [unit for share in held for unit in getattr(share, resource)]
                assert len(set(taken)) == len(taken)
                assert set(taken) <= set(range(getattr(host.capacity, resource)))
        if now >= 3 and not early:
            return
    raise AssertionError(f"jobs {early} never started")
