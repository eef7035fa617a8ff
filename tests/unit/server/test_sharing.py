"""One user's jobs take no more of the nodes, or of the server's database, than is theirs."""

import base64
import dataclasses

import pytest
from ansible_collections.nodemend.hpc.files.server.jobs.budgets import HEAD
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import Refused

from tests.in_process import ALICE, BOB, OPERATOR, MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster

WHOLE = {"nodes": 3, "exclusive": True}
MIB = 1 << 20


@pytest.fixture
def cluster(tmp_path):
    queues = {"urgent": {"priority": 5, "users": ["bob"]}}
    server = Server(tmp_path, clock := MadeUpClock(), HOSTS, **SETTINGS, queues=queues, max_stored_per_user=MIB)
    yield Cluster(server, clock)
    server.crash()


def states(cluster, *numbers):
    return [cluster.job(number)["state"] for number in numbers]


@pytest.mark.parametrize("restart", [False, True])
def test_the_user_who_has_used_less_goes_first_whatever_the_others_priority(cluster, restart):
    first = cluster.submit(ALICE, **WHOLE)
    cluster.wait(10)
    low, high, others = (cluster.submit(*who, **WHOLE, priority=p) for *who, p in ((ALICE, 1), (ALICE, 100), (BOB, -5)))
    for ended, started in ((first, others), (others, high), (high, low)):
        if restart:
            cluster.server.restart()
        cluster.finish(ended)
        cluster.wait(1)
        assert states(cluster, started) == ["running"]


def test_old_use_is_forgiven(cluster):
    for user, seconds, pause in ((ALICE, 20, 3 * 86400), (BOB, 5, 0)):
        number = cluster.submit(user, **WHOLE)
        cluster.wait(seconds)
        cluster.finish(number)
        cluster.flow()
        cluster.clock.uptime += pause
    blocker = cluster.submit(OPERATOR, **WHOLE)
    bobs, alices = cluster.submit(BOB, **WHOLE), cluster.submit(ALICE, **WHOLE)
    cluster.flow()
    cluster.finish(blocker)
    cluster.flow()
    assert states(cluster, alices, bobs) == ["running", "pending"]


def test_a_heavy_users_wide_job_keeps_its_reservation(cluster):
    small = cluster.submit(ALICE)
    cluster.wait(10)
    wide, light = cluster.submit(ALICE, **WHOLE), cluster.submit(BOB)
    cluster.finish(small)
    cluster.flow()
    assert states(cluster, wide, light) == ["running", "pending"]


@pytest.mark.parametrize(
    ("user", "spec", "suspends"),
    [
        (BOB, {"priority": 100}, False),
        (BOB, {"rank": 100}, False),
        (BOB, {"queue": "urgent"}, True),
        (OPERATOR, {"priority": 1}, True),
        (ALICE, {}, True),
    ],
)
def test_only_a_grant_or_its_own_user_suspends_a_job(cluster, user, spec, suspends):
    victim = cluster.submit(ALICE, checkpoint={}, priority=-1)
    cluster.flow()
    cluster.submit(user, **WHOLE, **spec)
    cluster.wait(2)
    assert states(cluster, victim) == ["suspended" if suspends else "running"]


def test_a_queue_may_be_for_some_users_only(cluster):
    with pytest.raises(Refused, match="not open to alice"):
        cluster.submit(ALICE, queue="urgent")


@pytest.mark.parametrize("how", ["gated", "drained"])
def test_a_job_whose_restart_files_may_be_old_is_not_moved_and_says_why(cluster, how):
    number = cluster.submit(checkpoint={"restart": "again"})
    cluster.flow()
    cluster.server.call(OPERATOR, "POST", "/v1/remediation/pause")
    if how == "gated":
        cluster.hosts["n1"].faults.append("service:munge")
    else:
        cluster.server.call(OPERATOR, "POST", "/v1/nodes/drain", nodes="n1", reason="new fans")
        assert cluster.server.call(OPERATOR, "POST", "/v1/nodes/migrate", nodes="n1") == {
            "moving": [],
            "staying": [number],
        }
    cluster.wait(5)
    job = cluster.job(number)
    assert (job["nodes"], job["attempts"], "--checkpoint-signal" in job["reason"]) == (["n1"], 1, True)
    cluster.hosts["n1"].power_off()
    cluster.wait(6)
    assert cluster.job(number)["nodes"] == ["n2"]


def run_and_print(cluster, user, size, pieces=4):
    number = cluster.submit(user)
    cluster.wait(1)
    (host,) = (host for host, part in cluster.parts() if part.job == number)
    for offset in range(0, size, size // pieces):
        piece = {
            "job": number,
            "attempt": 1,
            "offset": offset,
            "base64": base64.b64encode(b"y" * (size // pieces)).decode(),
        }
        host.report(outputs=[piece, piece])
    cluster.finish(number)
    cluster.flow()
    return number, base64.b64decode(cluster.server.call(user, "GET", "/v1/jobs/{}/output", number)["base64"])


def test_output_past_a_users_budget_is_cut_with_one_line_and_costs_nobody_else_any(cluster):
    flood, output = run_and_print(cluster, ALICE, 4 * MIB, 64)
    kept, line, rest = output.split(b"\n")
    assert (0.6 * MIB < len(kept) <= 0.7 * MIB, b"logs --discard" in line, rest) == (True, True, b"")
    assert states(cluster, flood) == ["completed"]
    cluster.server.restart()
    assert run_and_print(cluster, BOB, MIB // 2)[1] == b"y" * (MIB // 2)
    assert run_and_print(cluster, ALICE, 400)[1] == b"y" * 400
    assert run_and_print(cluster, ALICE, MIB // 2)[1].startswith(b"y" * HEAD + b"\nnodemend:")
    with pytest.raises(Refused, match="not yours"):
        cluster.server.call(BOB, "POST", "/v1/jobs/{}/output/discard", flood)
    assert cluster.server.call(ALICE, "POST", "/v1/jobs/{}/output/discard", flood) == {"freed": len(output)}
    assert run_and_print(cluster, ALICE, MIB // 2)[1] == b"y" * (MIB // 2)


@pytest.mark.parametrize(
    "spec", [{"script": "#" * (MIB // 3)}, {"array": list(range(700))}, {"labels": ["x" * 400_000]}]
)
def test_submissions_count_too_until_they_are_forgotten(cluster, spec):
    cluster.hosts["n1"].status = lambda plain=cluster.hosts["n1"].status: (
        plain() | {"capacity": {"slots": 1, "labels": ["x" * 400_000]}}
    )
    cluster.flow()
    numbers = [cluster.submit(ALICE, **spec) for _ in range(2)]
    with pytest.raises(Refused, match="max_stored_per_user"):
        cluster.submit(ALICE, **spec)
    for number in numbers:
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", number)
    cluster.flow()
    if "script" not in spec:
        cluster.clock.uptime += 400 * 86400
    list(cluster.server.app.retention.sweep())
    cluster.submit(ALICE, **spec)


@pytest.mark.parametrize("spec", [{"environment": {"A": "a" * (128 << 10)}}, {"command": ["a" * 100_000] * 70}])
def test_what_linux_could_not_start_is_refused(cluster, spec):
    with pytest.raises(Refused, match="no program can start"):
        cluster.submit(**spec)


def test_a_user_has_a_limited_number_of_tokens(cluster):
    def make(user):
        return cluster.server.call(dataclasses.replace(user, by="ticket"), "POST", "/v1/tokens", seconds=10)

    for _ in range(1000):
        make(ALICE)
    with pytest.raises(Refused, match="1,000 tokens"):
        make(ALICE)
    make(BOB)
    cluster.clock.uptime += 11
    make(ALICE)


def test_output_with_a_gap_is_read_once(cluster):
    number = cluster.submit()
    cluster.flow()
    pieces = {0: b"before ", 9 * MIB: b"after"}
    for offset, data in pieces.items():
        cluster.hosts["n1"].report(
            outputs=[{"job": number, "attempt": 1, "offset": offset, "base64": base64.b64encode(data).decode()}]
        )
    offset, read = 0, []
    while (page := cluster.server.call(ALICE, "GET", "/v1/jobs/{}/output", number, offset=offset))["base64"]:
        read.append(base64.b64decode(page["base64"]))
        offset = page["offset"] + len(read[-1])
    assert read == list(pieces.values())


@pytest.mark.parametrize("limits", [[None] * 4, [60, 6000, 600, None]], ids=["alike", "unlike"])
def test_a_users_priority_also_passes_their_own_job_that_holds_a_reservation(cluster, limits):
    wish = {"nodelist": "n1", "exclusive": True}
    running, numbers, order = cluster.submit(BOB, **wish), {}, []
    for priority, limit in zip((0, 100, -5, 50), limits, strict=True):
        numbers[cluster.submit(ALICE, priority=priority, time_limit=limit, **wish)] = priority
        cluster.wait(1)
    while numbers:
        cluster.finish(running)
        cluster.wait(1)
        (running,) = (number for number in numbers if states(cluster, number) == ["running"])
        order.append(numbers.pop(running))
    assert order == [100, 50, 0, -5]


def test_a_priority_takes_no_place_in_line_from_another_user(cluster):
    wish = {"nodelist": "n1", "exclusive": True}
    numbers = []
    for user, priority in ((OPERATOR, 0), (ALICE, 0), (BOB, 0), (ALICE, 50), (ALICE, 100)):
        numbers.append(cluster.submit(user, priority=priority, **wish))
        cluster.wait(1)
    for ended, follows in ((0, 4), (4, 2), (2, 3), (3, 1)):
        cluster.finish(numbers[ended])
        cluster.wait(1)
        assert states(cluster, numbers[follows]) == ["running"]


def test_a_large_environment_stops_counting_as_its_job_ends(cluster):
    for _ in range(15):
        number = cluster.submit(ALICE, environment={"LARGE": "x" * 100_000})
        cluster.server.call(ALICE, "POST", "/v1/jobs/{}/cancel", number)
    assert states(cluster, number) == ["cancelled"]
