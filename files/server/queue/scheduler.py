"""Decides which job goes where. It does no I/O and reads no clock.

Jobs go by priority; within one, users take turns, each with their oldest job. A job that does not fit has nodes
reserved for it, and later jobs use those only if their time limit ends before it could start anyway.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from .resources import Host, Need, Share

MAX_RESERVATIONS = 16


@dataclass(eq=False)
class Want:
    """A job that is free to start."""

    job: int
    user: str
    need: Need
    priority: int = 0
    time_limit: float = math.inf
    veto: Callable[[str], str | None] | None = None
    """Why a node will not do for this job in particular."""


@dataclass
class Placement:
    """A share of each of the job's nodes."""

    job: int
    shares: dict[str, Share]


@dataclass(eq=False)
class _Lane:
    """One user's jobs that are alike, so that only the oldest needs a look. This keeps a long queue cheap."""

    key: Hashable
    wants: dict[int, Want] = field(default_factory=dict)
    order: list[int] = field(default_factory=list)

    def head(self) -> Want:
        while self.order[0] not in self.wants:
            heapq.heappop(self.order)
        return self.wants[self.order[0]]


class Scheduler:
    """The hosts, and the jobs that wait for them."""

    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self._open: OrderedDict[str, Host] = OrderedDict()
        self._lanes: dict[Hashable, _Lane] = {}
        self._lane_of: dict[int, _Lane] = {}
        self._turns: dict[str, int] = {}
        self._reservations: dict[int, tuple[int, list[Host]]] = {}
        self._clock = itertools.count(1)

    def refresh(self, host: Host) -> None:
        """Take in a new host, or a change to one."""
        self.hosts[host.name] = host
        if host.usable and host.free_slots > 0:
            self._open[host.name] = host
        else:
            self._open.pop(host.name, None)

    def forget(self, name: str) -> None:
        """The host is gone for good."""
        if host := self.hosts.pop(name, None):
            host.usable = False
        self._open.pop(name, None)

    def add(self, want: Want) -> None:
        """Queue a job."""
        length = math.frexp(want.time_limit)[1] if want.time_limit < math.inf else None
        key = want.job if want.veto else (want.user, want.priority, want.need, length)
        lane = self._lane_of[want.job] = self._lanes.get(key) or self._lanes.setdefault(key, _Lane(key))
        lane.wants[want.job] = want
        heapq.heappush(lane.order, want.job)
        if want.user not in self._turns:
            self._turns[want.user] = next(self._clock)

    def remove(self, job: int) -> None:
        """Take a job out of the queue, if it is there."""
        self._reservations.pop(job, None)
        if lane := self._lane_of.pop(job, None):
            del lane.wants[job]
            if not lane.wants:
                del self._lanes[lane.key]

    def occupy(self, name: str, job: int, share: Share) -> None:
        """Record that a job holds part of a host."""
        if host := self.hosts.get(name):
            host.take(job, share)
            self.refresh(host)

    def release(self, name: str, job: int) -> None:
        """Give back what a job holds of a host."""
        if host := self.hosts.get(name):
            host.give_back(job)
            self.refresh(host)

    def plan(self, now: float) -> list[Placement]:
        """Start all that may start now."""
        placements: list[Placement] = []
        if not self._open:
            return placements
        reserved: dict[str, float] = {}
        passed_over: set[Need] = set()
        reservations = 0
        heap = [self._rank(lane) for lane in self._lanes.values()]
        heapq.heapify(heap)
        while heap and self._open:
            entry = heapq.heappop(heap)
            lane = entry[-1]
            if entry != (fresh := self._rank(lane)):
                heapq.heappush(heap, fresh)
                continue
            want = lane.head()
            hosts = [] if want.need in passed_over else self._find(want, reserved, now)
            if hosts:
                placements.append(self._place(want, hosts, now))
                if lane.wants:
                    heapq.heappush(heap, self._rank(lane))
                continue
            if not want.veto and not reserved:
                passed_over.add(want.need)
            if reservations < MAX_RESERVATIONS and self._reserve(want, reserved, now):
                reservations += 1
        return placements

    def waiting(self) -> list[Want]:
        """The first job of each kind, in the order in which they would be served."""
        return [entry[-1].head() for entry in sorted(map(self._rank, self._lanes.values()))]

    def first_like(self, job: int) -> Want | None:
        """The queued job that this one waits behind, or itself; they wait for the same reason."""
        lane = self._lane_of.get(job)
        return lane.head() if lane else None

    def explain(self, want: Want) -> str:
        """Why the job has not started."""
        need = want.need

        def usable(hosts: dict[str, Host]) -> Iterator[Host]:
            return (host for host in self._among(hosts, need) if host.usable and host.could_hold(need))

        def enough(hosts: Iterable[Host]) -> bool:
            return next(itertools.islice(hosts, need.nodes - 1, None), None) is not None

        if not enough(usable(self.hosts)):
            able = [host.usable for host in self._among(self.hosts, need) if host.could_hold(need)]
            counts = f"{sum(able)} of the {len(able)}"
            return f"waiting for nodes: it needs {need.nodes}, and {counts} that suit it can take jobs"
        if want.veto and not enough(_unvetoed(usable(self.hosts), want)):
            vetoes = (f"{host.name}: {why}" for host in usable(self.hosts) if (why := want.veto(host.name)))
            return f"waiting for other nodes: {'; '.join(itertools.islice(vetoes, 3))}"
        if not enough(_unvetoed((host for host in usable(self._open) if host.has_room(need)), want)):
            return f"waiting for {want.need} to come free"
        holders = [str(job) for job, (_, hosts) in self._reservations.items() if hosts and job != want.job]
        return f"the free nodes are reserved for job {', '.join(holders[:3])}" if holders else "about to start"

    def victims(self, want: Want, candidates: list[int], leaving: Collection[int]) -> list[int]:
        """Which of the running `candidates`, taken in order, must go for the job to fit; none if that would not do."""
        needed: list[list[int]] = []
        for host in _unvetoed(
            (host for host in self.hosts.values() if host.usable and host.could_hold(want.need)), want
        ):
            here = [job for job in candidates if job in host.shares]
            enough = (
                here[:count] for count in range(len(here) + 1) if host.has_room(want.need, {*leaving, *here[:count]})
            )
            if (fewest := next(enough, None)) is not None:
                needed.append(fewest)
        cheapest = heapq.nsmallest(want.need.nodes, needed, key=len)
        return sorted({job for jobs in cheapest for job in jobs}) if len(cheapest) == want.need.nodes else []

    def _rank(self, lane: _Lane) -> tuple[int, float, int, int, _Lane]:
        want = lane.head()
        reservation = self._reservations.get(want.job)
        return -want.priority, reservation[0] if reservation else math.inf, self._turns[want.user], want.job, lane

    def _among(self, hosts: dict[str, Host], need: Need) -> Iterable[Host]:
        if need.only is None or len(need.only) > len(hosts):
            return hosts.values()
        return (hosts[name] for name in sorted(need.only) if name in hosts)

    def _find(self, want: Want, reserved: dict[str, float], now: float) -> list[Host]:
        need, ends = want.need, now + want.time_limit
        if len(self._open) < need.nodes:
            return []
        free = (
            host
            for host in self._among(self._open, need)
            if (host.name not in reserved or ends <= reserved[host.name] < math.inf)
            and host.could_hold(need)
            and host.has_room(need)
        )
        hosts = list(itertools.islice(_unvetoed(free, want), need.nodes))
        return hosts if len(hosts) == need.nodes else []

    def _place(self, want: Want, hosts: list[Host], now: float) -> Placement:
        shares = {host.name: host.carve(want.need, now + want.time_limit) for host in hosts}
        for name, share in shares.items():
            self.occupy(name, want.job, share)
        self.remove(want.job)
        self._turns[want.user] = next(self._clock)
        return Placement(want.job, shares)

    def _reserve(self, want: Want, reserved: dict[str, float], now: float) -> bool:
        """Keep to the same nodes from pass to pass, so that what comes free on them adds up."""
        need = want.need

        def suitable(hosts: Iterable[Host]) -> Iterator[Host]:
            return _unvetoed((h for h in hosts if h.usable and h.name not in reserved and h.could_hold(need)), want)

        since, hosts = self._reservations.get(want.job) or (next(self._clock), [])
        if len(list(suitable(hosts))) < need.nodes:
            hosts = heapq.nsmallest(
                need.nodes,
                suitable(self._among(self.hosts, need)),
                key=lambda host: (host.room_at(need, now), -host.free_slots),
            )
        complete = len(hosts) == need.nodes
        self._reservations[want.job] = since, hosts if complete else []
        if complete:
            reserved.update(
                dict.fromkeys((host.name for host in hosts), max(host.room_at(need, now) for host in hosts))
            )
        return complete


def _unvetoed(hosts: Iterable[Host], want: Want) -> Iterator[Host]:
    return (host for host in hosts if not (want.veto and want.veto(host.name)))
