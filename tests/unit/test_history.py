"""Downsampling, expiry, signs and the report's arithmetic."""

import random
from contextlib import closing
from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.common.figures import format_figure, format_share
from ansible_collections.nodemend.hpc.files.common.messages import measurements
from ansible_collections.nodemend.hpc.files.server.checkpoints.ledger import Checkpoint
from ansible_collections.nodemend.hpc.files.server.history.checkpoint_log import KEPT, CheckpointLog
from ansible_collections.nodemend.hpc.files.server.history.gauges import Gauges, read_gauges, worst_gauges
from ansible_collections.nodemend.hpc.files.server.history.readings import TIERS, Readings, Series
from ansible_collections.nodemend.hpc.files.server.history.report import associate, draw_up
from ansible_collections.nodemend.hpc.files.server.history.signs import LEAD, Signs
from ansible_collections.nodemend.hpc.files.server.history.tallies import DAY, Tallies
from ansible_collections.nodemend.hpc.files.server.history.use import Ongoing
from ansible_collections.nodemend.hpc.files.server.store import database
from ansible_collections.nodemend.hpc.files.server.store.room import Room
from ansible_collections.nodemend.hpc.files.server.store.store import Store
from ansible_collections.nodemend.hpc.files.server.web import charts, stories

START = 20_000 * DAY


@pytest.fixture
def store(tmp_path):
    with closing(database.connect(str(tmp_path))) as db:
        yield Store(db, Room(str(tmp_path)), lambda *_: None)


def test_gauges_take_the_worst_sensor_of_all_checks():
    checks = [
        {"CPU_celsius": 60, "Fan1_rpm": 7000, "Fan2_rpm": 0, "power_watts": 300},
        {"Inlet_fahrenheit": 212, "load": 3, "wild_celsius": 1e300},
        {"available_bytes": 25, "total_bytes": 100},
    ]
    assert read_gauges(checks) == Gauges(3, 0.75, 100, 0, 300)
    window = [measurements.Series("ipmi", name, 10, 20, 30) for name in ("CPU_celsius", "Fan_rpm")]
    assert worst_gauges(window) == Gauges(temperature=30, fan=10)


def test_a_spike_survives_downsampling(store):
    readings = Readings(store)
    for minute, gauges in enumerate([Gauges(1, fan=900), Gauges(9, fan=100), Gauges(2, power=50)]):
        readings.add("n1", gauges, START + 60 * minute)
    readings.add("n1", Gauges(power=70), START + 120, seconds=300)
    readings.add("n2", Gauges(99), START)
    fine, coarse = (readings.series("n1", span, START + 130).gauges for span in ("3h", "90d"))
    assert (fine["load"][-4:], fine["power"][-1]) == ([None, 1, 9, 2], 50)
    assert [values[-1] for values in coarse.values()] == [9, None, None, 100, 70]


def test_readings_stay_bounded_and_all_expire(store):
    readings, most = Readings(store), sum(length // step + 1 for step, length in TIERS.values())
    for now in [*range(START, START + 100 * DAY, 3600), *range(START + 100 * DAY, START + 102 * DAY, 60)]:
        readings.add("n1", Gauges(1), now)
        readings.flush()
        readings.expire(now)
    assert most - 10 < store.one("SELECT count(*) FROM readings")[0] <= most
    for _ in range(200):
        readings.expire(START + 200 * DAY)
    assert store.one("SELECT count(*) FROM readings")[0] == 0


def test_a_sign_lasts_an_hour_and_a_reading_is_unusual_only_for_a_node_that_is_known():
    signs, usual, odd = Signs(), Gauges(temperature=40, fan=6000, power=200), Gauges(temperature=60, fan=0, power=400)
    signs.see(["ecc"], usual, 4, 0, 0)
    signs.see([], odd, 4, 60, 60)
    assert (signs.recent(LEAD - 1), signs.recent(LEAD)) == (["warning: ecc"], [])
    for now in range(120, 7200, 60):
        signs.see([], usual, 4, now, 60)
    assert signs.recent(7200) == []
    signs.see([], odd, 4, 7200, 60)
    assert signs.recent(7200) == [
        "temperature 15 °C above usual",
        "a fan at half its usual speed",
        "power 50% above usual",
    ]


@pytest.mark.parametrize(("ratio", "least", "most"), [(1, 0, 0.015), (10, 0.95, 1)])
@pytest.mark.parametrize("share", [0.02, 0.2])
def test_a_harmless_sign_is_seldom_called_and_a_telling_one_is(ratio, least, most, share):
    chance, weight = random.Random(1), share * ratio / (share * ratio + 1 - share)
    draws = [sum(chance.random() < weight for _ in range(100)) for _ in range(500)]
    assert least <= sum(associate("s", cases, share, 100, 1).beyond_chance for cases in draws) / len(draws) <= most


def test_the_report_adds_up(store, tmp_path):
    def on(date):
        clock.date = lambda: date
        return tallies

    tallies = Tallies(store, clock := SimpleNamespace())
    on(START - 2 * DAY).add("down", 999 * 3600)
    for what, hours in (("ready", 90), ("gated", 4), ("down", 6), ("drained", 50), ("watched", 80)):
        on(START - DAY).add(what, hours * 3600)
    on(START).add("watched", 10 * 3600, ["warning: ecc"])
    tallies.add("faults", 6, ["warning: ecc"])
    tallies.add("faults", 4)
    tallies.flush()
    rows = [("n1" if n < 9 else f"n{n}", START, START + 10 * n if n else None) for n in range(11)]
    store.execute_many("INSERT INTO faults VALUES (NULL, ?1, 'disk', '', ?2, ?3, ?2)", rows)
    store.commit()

    report = draw_up(database.connect(str(tmp_path)), 2, START + 1000, Ongoing(0, {}))
    assert (report.availability.share, [day.share for day in report.daily]) == (0.9, [0.9, None])
    assert [(each.count, each.open, each.median, each.p90) for each in report.faults] == [(11, 1, 55, 90)]
    assert [(each.node, each.count, each.seconds) for each in report.offenders] == [("n1", 9, 1360)]
    (sign,) = report.before_faults
    assert (sign.rate, sign.base_rate, sign.ratio, sign.beyond_chance) == (0.6, 0.05, pytest.approx(12), True)


def test_work_that_a_checkpoint_saved_counts_once(store):
    log = CheckpointLog(store, Tallies(store, SimpleNamespace(date=lambda: START)))

    def take(number, attempt, after):
        log.note_taken(7, taken := Checkpoint(number, "7-x", START + after, attempt, [], 0, "", []), 4 * after)
        return taken

    older, newer = take(1, 1, 50), take(2, 1, 100)
    for checkpoint in (newer, newer, older):
        log.note_restored(checkpoint)
    assert log.saved == 4 * 100
    log.note_restored(take(3, 4, 10))
    assert log.saved == 4 * 110
    for number in range(4, 2 * KEPT):
        take(number, 5, number)
    assert len(log.of(7)) == KEPT + 3
    log.forget(range(7, 8))
    assert log.of(7) == []


def test_a_charts_line_breaks_where_the_node_was_not_heard():
    load = [4, None, 2] + [None] * 17 + [3]
    series = Series(60, list(range(0, 1260, 60)), {name: [None] * 21 for name in Gauges._fields} | {"load": load})
    (chart,) = charts.charts(series, charts.time_axis(series), Gauges(3))
    assert (chart.line, chart.scale, chart.latest) == ("M0.0,0.0 10.0,50.0h0M100.0,25.0h0", ["4", "2", "0"], "3")


def test_figures():
    assert list(map(format_figure, (0, 0.0341, 1, 7.46, 9.99, 12345.6))) == ["0", "0.034", "1", "7.5", "10", "12,346"]
    assert list(map(format_share, (1, 0.999999, 0.29))) == ["100%", "99.99%", "29%"]


def test_a_nodes_story_does_not_end_with_down_when_it_is_back_with_its_old_fault():
    kinds = ("ready", "gated", "down", "gated")
    events = [{"id": at, "time": at, "kind": kind, "message": "", "job": None} for at, kind in enumerate(kinds)]
    story = stories.node_story([{"name": "fan", "message": "slow", "began": 1, "ended": None}], [], events[::-1])
    assert [entry.word for entry in story] == ["gated", "down", "fault", "ready"]
