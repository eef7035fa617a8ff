"""Steps of the wall clock, reboots of the server's host, and jobs that end while the server is away."""

import dataclasses

import pytest

from tests.in_process import ALICE, OPERATOR

DAY = 86400


def repairs(cluster):
    return [each["playbook"] for each in cluster.server.call(OPERATOR, "GET", "/v1/repairs")]


def leap(cluster, seconds, reboot):
    if reboot:
        cluster.server.crash()
        cluster.clock.reboot(seconds)
        cluster.server.start()
    else:
        cluster.clock.offset += seconds


def break_a_service(cluster):
    cluster.hosts["n1"].faults.append("service:munge")
    cluster.flow()


@pytest.mark.parametrize("reboot", [False, True])
def test_repairs_go_on_after_a_step_back(cluster, reboot):
    break_a_service(cluster)
    leap(cluster, -DAY, reboot)
    cluster.wait(4)
    assert (repairs(cluster), cluster.node("n1")["state"]) == (["restart_service"], "ready")


@pytest.mark.parametrize("reboot", [False, True])
def test_the_daily_limit_holds_after_a_step_forward_and_lapses_after_a_real_day(cluster, reboot):
    for _ in range(4):
        break_a_service(cluster)
        cluster.wait(4)
    leap(cluster, 2 * DAY, reboot)
    list(cluster.server.app.retention.sweep())
    break_a_service(cluster)
    cluster.wait(4)
    assert len(repairs(cluster)) == 4
    cluster.hosts["n1"].faults.clear()
    cluster.clock.uptime += DAY
    cluster.wait(1)
    break_a_service(cluster)
    cluster.wait(4)
    assert len(repairs(cluster)) == 5


@pytest.mark.parametrize("reboot", [False, True])
def test_a_leap_of_years_erases_nothing_until_it_has_stood_for_a_week(cluster, reboot):
    number = cluster.submit(checkpoint={})
    break_a_service(cluster)
    cluster.wait(4)
    cluster.server.call(OPERATOR, "POST", "/v1/jobs/{}/cancel", number)
    plain = cluster.submit()
    cluster.server.call(OPERATOR, "POST", "/v1/jobs/{}/cancel", plain)
    cluster.wait(1)

    def kept():
        list(cluster.server.app.retention.sweep())
        cluster.wait(1)
        tables = ("jobs", "repairs", "faults", "tallies")
        return [cluster.server.db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]

    before = kept()
    leap(cluster, 800 * DAY, reboot)
    cluster.wait(11)
    assert all(after >= count > 0 for after, count in zip(kept(), before, strict=True))
    cluster.clock.uptime += 8 * DAY
    cluster.wait(1)
    assert kept()[:3] == [1, 0, 0]


def test_a_token_lasts_as_long_as_it_was_asked_to(cluster):
    def valid():
        return len(cluster.server.call(ALICE, "GET", "/v1/tokens"))

    cluster.server.call(dataclasses.replace(ALICE, by="ticket"), "POST", "/v1/tokens", seconds=100)
    leap(cluster, DAY, reboot=False)
    assert valid()
    cluster.clock.uptime += 101
    cluster.wait(0.5)
    leap(cluster, -2 * DAY, reboot=True)
    assert not valid()


def test_steady_time_counts_an_outage_and_never_goes_back_over_a_reboot(cluster):
    before = cluster.server.app.clock.now()
    cluster.server.crash()
    cluster.clock.uptime += 500
    cluster.server.start()
    assert cluster.server.app.clock.now() == before + 500
    cluster.wait(7)
    leap(cluster, -DAY, reboot=True)
    assert before + 507 <= cluster.server.app.clock.now() <= before + 520


def test_a_job_ends_when_it_ended_and_not_when_the_server_heard(cluster):
    number = cluster.submit()
    cluster.wait(2)
    cluster.server.crash()
    cluster.finish(number)
    ended = cluster.clock.wall()
    cluster.now += 900
    cluster.clock.uptime += 900
    cluster.server.start()
    cluster.flow()
    job = cluster.job(number)
    assert (job["ended"], job["history"][0]["ended"]) == (ended, ended)
