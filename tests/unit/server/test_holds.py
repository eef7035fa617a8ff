"""What Slurm's options ask of the queue: dates, namesakes, single tasks, alternatives, and jobs that submit jobs."""

import pytest
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

QUEUES = {"one": {"nodes": "n1", "max_time": 60}, "two": {"nodes": "n[2-3]", "max_time": 600}}


@pytest.fixture
def cluster(tmp_path):
    clock = MadeUpClock()
    cluster = Cluster(Server(tmp_path / "head", clock, HOSTS, **SETTINGS, queues=QUEUES, notify={"smtp": {}}), clock)
    yield cluster
    cluster.server.crash()


def states(cluster, *numbers):
    """After a restart, which must change nothing."""
    cluster.flow()
    before = [cluster.job(number)["state"] for number in numbers]
    cluster.server.restart()
    cluster.flow()
    assert [cluster.job(number)["state"] for number in numbers] == before
    return " ".join(before)


def finish(cluster, number, code=0):
    cluster.finish(number, code)
    cluster.wait(1)


def call(cluster, number, action, *names, **body):
    """As the job's first node."""
    (host, part), *_ = [(host, part) for host, part in cluster.parts() if part.job == number and part.running]
    path, attempt = f"/v1/agent/calls/{action}", part.status["attempt"]
    return cluster.server.call(host.name, "POST", path, *names, **{"job": number, "attempt": attempt, **body})


def sbatch(cluster, parent, turn, request, **spec):
    spec = {"directory": "/home/a/run", "script": "next", **spec}
    return call(cluster, parent, "submit", spec=spec, turn=turn, request=f"{request}-0", nonce="0")["id"]


def test_a_job_waits_for_its_date_and_gives_up_at_its_deadline(cluster):
    now = cluster.clock.wall()
    later, late = cluster.submit(begin=now + 3), cluster.submit(begin=now + 60, deadline=now + 12, time_limit=10)
    assert states(cluster, later, late) == "pending pending"
    assert cluster.job(later)["reason"].startswith("waiting until 2023-11-1")
    cluster.wait(4)
    assert states(cluster, later, late) == "running cancelled"


def test_singletons_of_one_user_and_name_run_one_after_another(cluster):
    first, second, third = (cluster.submit(name="a", singleton=bool(place)) for place in range(3))
    others = cluster.submit(BOB, name="a", singleton=True), cluster.submit(name="b", singleton=True)
    assert states(cluster, first, second, third, *others) == "running pending pending running running"
    fourth = cluster.submit(name="a")
    finish(cluster, first, 1)
    assert states(cluster, second, fourth) == "pending running"
    finish(cluster, fourth)
    assert states(cluster, second, third) == "running pending"
    finish(cluster, second)
    assert states(cluster, third) == "running"


def test_a_dependency_may_name_one_task_also_the_first(cluster):
    array = cluster.submit(array=[4, 7])
    wishes = [{"task": 4}, {"task": 7}, {}]
    waiting = [cluster.submit(dependencies=[{"condition": "afterok", "job": array, **each}]) for each in wishes]
    matched = cluster.submit(array=[4, 7], dependencies=[{"condition": "aftercorr", "job": array}])
    cluster.flow()
    finish(cluster, array)
    assert states(cluster, *waiting, matched, matched + 1) == "running pending pending running pending"
    finish(cluster, array + 1, 1)
    assert states(cluster, *waiting, matched, matched + 1) == "running cancelled cancelled running cancelled"
    with pytest.raises(Refused, match="has no task 5"):
        cluster.submit(dependencies=[{"condition": "afterok", "job": array, "task": 5}])


@pytest.mark.parametrize(("code", "state"), [(0, "running"), (1, "cancelled")])
def test_one_of_several_dependencies_may_be_enough(cluster, code, state):
    first, second = cluster.submit(), cluster.submit()
    either = [{"condition": "afterok", "job": number} for number in (first, second)]
    waiting = cluster.submit(dependencies=either, any_dependency=True)
    cluster.flow()
    finish(cluster, first, 1)
    assert states(cluster, waiting) == "pending"
    finish(cluster, second, code)
    assert states(cluster, waiting) == state


def test_a_job_runs_in_one_of_its_queues_and_under_that_ones_limit(cluster):
    wide, narrow = cluster.submit(queues=["one", "two"], nodes=2, exclusive=True), cluster.submit(queues=["two", "one"])
    too_long = cluster.submit(queues=["one", "two"], time_limit=100)
    assert states(cluster, wide, narrow, too_long) == "running running pending"
    seen = [[cluster.job(number)[key] for key in ("queue", "nodes", "time_limit")] for number in (wide, narrow)]
    assert seen == [["two", ["n2", "n3"], 600], ["one", ["n1"], 60]]
    with pytest.raises(Refused, match="could never start"):
        cluster.submit(queues=["one", "two"], nodes=3)


def test_a_node_that_is_kept_for_a_user_takes_only_that_users_jobs(cluster):
    kept = cluster.submit(nodelist="n1", exclusive_user=True)
    cluster.flow()
    other, own = cluster.submit(BOB, nodelist="n2"), cluster.submit(nodelist="n1")
    cluster.flow()
    finish(cluster, own)
    barred, shy = cluster.submit(BOB, nodelist="n1"), cluster.submit(nodelist="n2", exclusive_user=True)
    assert states(cluster, kept, other, own, barred, shy) == "running running completed pending pending"
    assert "--exclusive=user" in cluster.job(barred)["reason"]
    finish(cluster, kept)
    finish(cluster, other)
    assert states(cluster, barred, shy) == "running running"


def test_a_job_spreads_over_as_few_nodes_as_hold_its_memory_within_its_range(cluster):
    shape = {"tasks": 2, "tasks_per_node": 2, "spread": True}
    assert [cluster.job(cluster.submit(**shape, memory_per_core=each))["node_count"] for each in (4, 5)] == [1, 2]
    with pytest.raises(Refused, match="could never start"):
        cluster.submit(tasks=5, tasks_per_node=5, spread=True, max_nodes=2)


def roll_back(cluster, number):
    host = cluster.hosts[cluster.job(number)["nodes"][0]]
    host.boot()
    cluster.wait(5, until=lambda: cluster.job(number)["attempts"] == 2)
    cluster.flow()


@pytest.mark.parametrize(("engine", "fate"), [("criu", "cancelled"), ("app", "pending")])
def test_what_a_checkpointed_job_submits_counts_once_and_waits_for_its_files(cluster, engine, fate):
    parent = cluster.submit(script="next", checkpoint={"engine": engine})
    cluster.flow()
    same, changed = sbatch(cluster, parent, 0, "aa"), sbatch(cluster, parent, 1, "bb", script="other")
    roll_back(cluster, parent)
    assert sbatch(cluster, parent, 0, "aa") == same
    new = sbatch(cluster, parent, 1, "cc", script="other")
    assert states(cluster, same, changed, new) == f"pending {fate} pending"
    finish(cluster, parent)
    assert states(cluster, parent, same, new) == "completed running running"
    inherited = {part.job: bool(part.wish) for _, part in cluster.parts()}
    assert (inherited[same], inherited[new]) == (True, False)


def test_the_job_of_a_cancelled_one_waits_for_the_fetch_and_goes_with_a_purge(cluster):
    parent = cluster.submit(checkpoint={})
    cluster.flow()
    child = sbatch(cluster, parent, 0, "aa")
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", parent)
    cluster.wait(2)
    assert states(cluster, parent, child) == "cancelled pending"
    assert f"nodemend fetch {parent}" in cluster.job(child)["reason"]
    cluster.server.call(ALICE, "POST", "/v1/jobs/{}/purge", parent, force=True)
    cluster.wait(2)
    assert states(cluster, child) == "cancelled"


def test_a_node_acts_only_for_the_user_of_a_job_that_it_runs_and_never_as_an_operator(cluster):
    mine, bobs = cluster.submit(OPERATOR, nodelist="n1"), cluster.submit(BOB, nodelist="n2")
    cluster.flow()
    with pytest.raises(Refused, match="is not yours"):
        call(cluster, mine, "cancel/{}", bobs)
    with pytest.raises(Refused, match="does not run on n1"):
        call(cluster, mine, "cancel/{}", bobs, job=bobs)
    with pytest.raises(Refused, match="only operators"):
        sbatch(cluster, mine, 0, "aa", priority=1000)


@pytest.mark.parametrize(("variable", "other"), [("JOB_ID", "running"), ("ARRAY_JOB_ID", "cancelled")])
def test_the_first_task_of_an_array_cancels_what_its_script_names(cluster, variable, other):
    array = cluster.submit(script=f"id=$SLURM_{variable}\nscancel $id", array=[1, 2])
    cluster.flow()
    call(cluster, array, "cancel/{}", array)
    assert states(cluster, array, array + 1) == f"cancelled {other}"


@pytest.mark.parametrize("wish", [None, {}])
def test_a_requeued_job_starts_from_the_beginning_whatever_its_status(cluster, wish):
    number = cluster.submit(checkpoint=wish, retries=1)
    cluster.flow()
    if wish is not None:
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/checkpoint", number)
        cluster.flow()
    first = sbatch(cluster, number, 0, "aa", begin=2**34)
    call(cluster, number, "requeue/{}", number)
    cluster.server.restart()
    finish(cluster, number, 143)
    ((_, part),) = cluster.parts()
    told = [part.order["checkpoint"].get(key) for key in ("image", "finished")]
    assert (part.running, part.assignment["restarts"], told) == (True, 1, [None, None])
    assert sbatch(cluster, number, 0, "aa", begin=2**34) != first
    finish(cluster, number)
    assert states(cluster, number) == "completed"


def test_mail_comes_once_as_the_limit_nears_and_for_each_task_if_that_is_asked(cluster):
    number = cluster.submit(time_limit=10, mail=["time_limit_50", "time_limit_80", "time_limit"])
    array = cluster.submit(array=[1, 2], mail=["end", "array_tasks"])
    cluster.wait(6)
    cluster.server.restart()
    cluster.wait(3)
    for each in (number, array, array + 1):
        finish(cluster, each)
    sent = cluster.server.app.store.query("SELECT json_extract(notice, '$.subject') FROM outbox ORDER BY id")
    assert [row[0] for row in sent] == [
        *(f"Job {number} has used {percent}% of its time limit" for percent in (50, 80)),
        *(f"Job {task} ended: completed" for task in (array, array + 1)),
    ]


def test_a_job_that_waits_for_an_array_gets_its_highest_status(cluster):
    parent, array = cluster.submit(), cluster.submit(array=[1, 2, 3])
    cluster.flow()
    for place, code in enumerate((1, 3, 2)):
        finish(cluster, array + place, code)
    assert call(cluster, parent, "end/{}", array)["exit_code"] == 3


@pytest.mark.parametrize(("variable", "state"), [("JOB_ID", "running"), ("ARRAY_JOB_ID", "pending")])
def test_the_first_task_of_an_array_has_a_job_wait_for_what_its_script_names(cluster, variable, state):
    array = cluster.submit(script=f"sbatch -d afterok:$SLURM_{variable}", array=[1, 2])
    cluster.flow()
    follower = sbatch(cluster, array, 0, "aa", dependencies=[{"condition": "afterok", "job": array}])
    finish(cluster, array)
    assert states(cluster, follower) == state
