"""How the cluster has fared over some days, and what came before its trouble."""

import math
import sqlite3
import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import get_args

from ..nodes.records import State
from .tallies import ALL, DAY
from .use import COLUMNS, SLURM, Ongoing, Sums

OFFENDERS = 10
FEWEST_CASES = 5
Z_99 = 2.576
_HELD = ("useful", "running", "failed", "lost", "lost_unprotected")


@dataclass
class Availability:
    """`share` is the ready part of the time in which nodes were not drained; the others are node hours."""

    since: float
    share: float | None
    ready: float
    gated: float
    drained: float
    down: float


@dataclass
class FaultSummary:
    """The times to repair, in seconds, are of the faults that have ended."""

    fault: str
    count: int
    open: int
    by_playbook: int
    median: float | None
    p90: float | None


@dataclass
class Offender:
    node: str
    count: int
    seconds: float
    faults: list[str]


@dataclass
class Association:
    """`cases` in `exposure` after the sign, and without it: faults in node hours, or failures in attempts."""

    sign: str
    cases: int
    exposure: float
    rate: float
    base_cases: int
    base_exposure: float
    base_rate: float | None
    ratio: float | None
    beyond_chance: bool
    faults: list[str]
    """The commonest that followed."""


@dataclass
class Work:
    """What became of the slots' time, in core seconds. `share` is the useful and running part of `offered`.

    `offered` and `share` are of the built-in queue; the others include the jobs of `nodemend run`.
    """

    offered: float
    share: float | None
    useful: float
    """In attempts that completed, and in others up to their last checkpoint."""
    running: float
    failed: float
    """The rest of attempts that failed by themselves or were cancelled."""
    lost: float
    """Since the last checkpoint, in attempts that were cut short."""
    lost_unprotected: float
    """The same for jobs without checkpoints, which lose the whole attempt."""


@dataclass
class Share:
    """A user's or a queue's use. `held` and `lost` are core seconds."""

    name: str
    attempts: int
    failed_attempts: int
    held: float
    cpu_seconds: float
    lost: float


@dataclass
class Report:
    days: int
    availability: Availability
    daily: list[Availability]
    all_faults: FaultSummary
    faults: list[FaultSummary]
    offenders: list[Offender]
    attempts: int
    failed_attempts: int
    restores: int
    saved: float
    """Core seconds that restored jobs did not have to compute again."""
    work: Work
    users: list[Share]
    queues: list[Share]
    before_faults: list[Association]
    before_failed_jobs: list[Association]


def first_day(days: int, now: float) -> int:
    """Of the last `days` UTC days, today included."""
    return int(now // DAY) - days + 1


def draw_up(db: sqlite3.Connection, days: int, now: float, ongoing: Ongoing) -> Report:
    first = first_day(days, now)
    sums: defaultdict[str, Sums] = defaultdict(lambda: defaultdict(float))
    for sign, what, amount in db.execute(
        "SELECT sign, what, sum(amount) FROM tallies WHERE day >= ? GROUP BY 1, 2", (first,)
    ):
        sums[sign][what] = amount
    daily: dict[int, Sums] = {day: defaultdict(float) for day in range(first, first + days)}
    sql = "SELECT day, what, amount FROM tallies WHERE day >= ? AND day < ? AND sign = ?"
    for day, what, amount in db.execute(sql, (first, first + days, ALL)):
        daily[day][what] = amount
    total = sums.pop(ALL, defaultdict(float))
    all_faults, *faults = _faults(db, first * DAY)
    users, queues = _use(db, first, ongoing)
    return Report(
        days,
        availability(first * DAY, total),
        [availability(day * DAY, each) for day, each in daily.items()],
        all_faults,
        faults,
        _offenders(db, first * DAY, now),
        int(total["attempts"]),
        int(total["failed"]),
        int(total["restores"]),
        total["saved"],
        _work(queues, total["offered"] + ongoing.offered),
        _shares(users),
        _shares(queues),
        _associations(sums, total, "faults", "watched", 3600),
        _associations(sums, total, "failed", "attempts", 1),
    )


def availability(since: float, seconds: Sums) -> Availability:
    hours = {state: seconds[state] / 3600 for state in get_args(State)}
    wanted = hours["ready"] + hours["gated"] + hours["down"]
    return Availability(since, hours["ready"] / wanted if wanted else None, **hours)


def _use(db: sqlite3.Connection, first: int, ongoing: Ongoing) -> tuple[dict[str, Sums], dict[str, Sums]]:
    """By user, and by queue."""
    totals = ", ".join(f"sum({each})" for each in COLUMNS)
    sql = f"SELECT user, queue, {totals} FROM daily_use WHERE day >= ? GROUP BY 1, 2"
    ended = [((user, queue), dict(zip(COLUMNS, sums, strict=True))) for user, queue, *sums in db.execute(sql, (first,))]
    users, queues = (defaultdict[str, Sums](lambda: defaultdict(float)) for _ in range(2))
    for (user, queue), sums in (*ended, *ongoing.attempts.items()):
        for what, amount in sums.items():
            users[user][what] += amount
            queues[queue][what] += amount
    return users, queues


def _work(queues: dict[str, Sums], offered: float) -> Work:
    good = sum(sums["useful"] + sums["running"] for name, sums in queues.items() if name != SLURM)
    held = {what: sum(sums[what] for sums in queues.values()) for what in _HELD}
    # A job may be older than the count of the slots, which an upgrade began.
    return Work(offered, min(good / offered, 1) if offered else None, **held)


def _shares(by_name: dict[str, Sums]) -> list[Share]:
    shares = []
    for name, sums in by_name.items():
        held, lost = sum(sums[what] for what in _HELD), sums["lost"] + sums["lost_unprotected"]
        shares.append(Share(name, int(sums["attempts"]), int(sums["failed_attempts"]), held, sums["cpu_seconds"], lost))
    return sorted(shares, key=lambda each: (-each.held, each.name))


def associate(sign: str, cases: int, exposure: float, all_cases: int, all_exposure: float) -> Association:
    """Compare two rates. It is beyond chance if the 99% score test, as for two Poisson rates, says so."""
    base_cases, base_exposure = all_cases - cases, max(all_exposure - exposure, 0)
    rate, base_rate = cases / exposure, base_cases / base_exposure if base_exposure > 1e-9 else None
    share = min(exposure / all_exposure, 1)
    spread = math.sqrt(all_cases * share * (1 - share))
    # The correction by a half keeps a few cases, where a fraction of one was expected, from looking certain.
    clear = cases >= FEWEST_CASES and base_rate is not None and cases - 0.5 - all_cases * share > Z_99 * spread
    ratio = rate / base_rate if base_rate else None
    return Association(sign, cases, exposure, rate, base_cases, base_exposure, base_rate, ratio, clear, [])


def _associations(sums: dict[str, Sums], total: Sums, cases: str, exposure: str, unit: int) -> list[Association]:
    found = []
    for sign, its in sums.items():
        if its[exposure]:
            each = associate(sign, int(its[cases]), its[exposure] / unit, int(total[cases]), total[exposure] / unit)
            followed = sorted((what for what in its if what.startswith("fault ")), key=lambda what: -its[what])
            each.faults = [what.removeprefix("fault ") for what in followed[:3] if cases == "faults"]
            found.append(each)
    return sorted(found, key=lambda each: (not each.beyond_chance, not each.cases, -each.rate, each.sign))


def _faults(db: sqlite3.Connection, since: float) -> list[FaultSummary]:
    """All together, then each by name, the commonest first."""
    lasted: defaultdict[str, list[float | None]] = defaultdict(list)
    for name, seconds in db.execute("SELECT name, ended - counted FROM faults WHERE counted >= ?", (since,)):
        lasted[name].append(seconds)
    sql = "SELECT fault, count(*) FROM repairs WHERE started >= ? AND outcome = 'repaired' GROUP BY fault"
    repaired = dict(db.execute(sql, (since,)).fetchall())
    by_name = [_summary(name, times, repaired.get(name, 0)) for name, times in lasted.items()]
    everything = [seconds for times in lasted.values() for seconds in times]
    overall = _summary("all", everything, sum(each.by_playbook for each in by_name))
    return [overall, *sorted(by_name, key=lambda each: (-each.count, each.fault))]


def _summary(fault: str, times: list[float | None], by_playbook: int) -> FaultSummary:
    ended = sorted(seconds for seconds in times if seconds is not None)
    median, p90 = (statistics.median(ended), ended[math.ceil(len(ended) * 9 / 10) - 1]) if ended else (None, None)
    # A repair in the period may have ended a fault that began before it.
    return FaultSummary(fault, len(times), len(times) - len(ended), min(by_playbook, len(ended)), median, p90)


def _offenders(db: sqlite3.Connection, since: float, now: float) -> list[Offender]:
    worst = (
        "SELECT node, count(*), sum(coalesce(ended, ?) - counted) FROM faults INDEXED BY faults_by_time"
        " WHERE counted >= ? GROUP BY node HAVING count(*) > 1 ORDER BY 2 DESC, 3 DESC LIMIT ?"
    )
    names = "SELECT name FROM faults WHERE node = ? AND counted >= ? GROUP BY name ORDER BY count(*) DESC, name LIMIT 3"
    return [
        Offender(node, count, seconds, [name for (name,) in db.execute(names, (node, since))])
        for node, count, seconds in db.execute(worst, (now, since, OFFENDERS)).fetchall()
    ]
