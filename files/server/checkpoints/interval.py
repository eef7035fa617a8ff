"""The interval of `--checkpoint-every auto`: the one that loses least time to checkpoints and failures together."""

import math
from dataclasses import dataclass

from ...common.ladders import DOWN
from ..clock import Clock
from ..history.tallies import DAY, Tallies
from ..store.store import Store

FIRST = 60
"""The first checkpoint comes early, since it tells what one costs, and whether the job can be saved at all."""
SHORTEST, LONGEST_UNPROTECTED, LONGEST = 60, 1800, DAY
ASSUMED_UPTIME = 30 * DAY
"""The history starts with one made-up failure in this much of one node's time, which real ones soon outweigh."""
HISTORY_DAYS = 90


@dataclass(frozen=True)
class Choice:
    """An interval, and what it follows from. All times are in seconds."""

    interval: float
    cost: float | None
    """What a checkpoint takes from the job; None until one has been measured."""
    mean_time_to_failure: float
    """Of any of the job's nodes."""
    failures: int
    """How many of the cluster's are behind that."""


def best_interval(cost: float, mean_time_to_failure: float) -> float:
    """Young's estimate, the root of twice their product, with Daly's higher-order terms."""
    ratio = cost / (2 * mean_time_to_failure)
    if ratio >= 1:
        return mean_time_to_failure
    return math.sqrt(2 * cost * mean_time_to_failure) * (1 + math.sqrt(ratio) / 3 + ratio / 9) - cost


def choose(cost: float | None, failed_tries: int, nodes: int, uptime: float, failures: int) -> Choice:
    """`uptime` and `failures` are the whole cluster's. `failed_tries` counts the job's latest, in a row."""
    mean = (uptime + ASSUMED_UPTIME) / (failures + 1) / nodes
    if cost is None:
        return Choice(min(FIRST << min(failed_tries, 10), LONGEST_UNPROTECTED), None, mean, failures)
    return Choice(min(max(best_interval(cost, mean), SHORTEST), LONGEST), cost, mean, failures)


@dataclass
class FailureRate:
    """Reads from the history how often nodes die. One that only falls sick costs no work: its jobs are moved."""

    store: Store
    clock: Clock
    tallies: Tallies

    def measure(self) -> tuple[float, int]:
        """For how many seconds the nodes have been in service lately, summed, and how often one went down."""
        day = int(self.clock.date() // DAY) - HISTORY_DAYS
        self.tallies.flush()
        deaths = self.store.query("SELECT count(*) FROM faults WHERE began >= ? AND name = ?", (day * DAY, DOWN))
        return self.tallies.since(day)["watched"], deaths[0][0]
