"""Decides which job goes where. It does no I/O and reads no clock.

Jobs go by rank. Within one, the user who has lately used less goes first, with their job of the highest priority.
A job that does not fit has nodes reserved for it, and later jobs use those only if their time limit ends before it
could start anyway.
"""

import heapq
import itertools
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from operator import attrgetter

from .lanes import Lane, Want
from .resources import Host, Need, Share

MAX_RESERVATIONS, MAX_OF_ONE_USER = 16, 4
JUST_STARTED = 600
"""Within a pass, a job that is placed counts as having run for this long, so that users of like usage take turns."""
Standing = tuple[int, float, float, int, int, int]


@dataclass
class Placement:
    """A share of each of the job's nodes."""

    job: int
    shares: dict[str, Share]


@dataclass(frozen=True)
class Reservation:
    """The nodes that a job keeps to from pass to pass, so that what comes free on them adds up."""

    since: int
    """Its place in line, which it has even while there are no nodes to reserve."""
    nodes: list[str]


class Scheduler:
    """The hosts, and the jobs that wait for them. All that it remembers besides is in the two mappings."""

    def __init__(
        self,
        turns: MutableMapping[str, int],
        reservations: MutableMapping[str, Reservation],
        usage: Callable[[str], float],
    ) -> None:
        self._turns, self.reservations, self._usage = turns, reservations, usage
        self._used: dict[str, float] = {}
        self._ticket = itertools.count(max([0, *turns.values(), *(each.since for each in reservations.values())]) + 1)
        self.hosts: dict[str, Host] = {}
        self._usable: list[Host] = []
        self._open: list[Host] = []
        self._lanes: dict[Hashable, Lane] = {}
        self.wants: dict[int, Want] = {}
        self._explained: dict[Hashable, str] = {}
        self._closing: dict[str, float] = {}
        self._now = 0.0
        """As of the last pass."""

    def refresh(self, host: Host) -> None:
        """Take in a new host, or a change to one."""
        self.hosts[host.name] = host
        host.known_room.clear()
        self._closing.pop(host.name, None)
        if host.usable and host.closes < math.inf:
            self._closing[host.name] = host.closes
        self._explained.clear()
        for hosts, belongs in ((self._usable, host.usable), (self._open, _is_open(host))):
            place = bisect_left(hosts, host.order, key=attrgetter("order"))
            if (place < len(hosts) and hosts[place] is host) != belongs:
                hosts.insert(place, host) if belongs else hosts.pop(place)

    def forget(self, name: str) -> None:
        """Drop a host that is gone for good."""
        if host := self.hosts.get(name):
            host.usable = False
            self.refresh(host)
            del self.hosts[name]

    def add(self, want: Want) -> None:
        """Queue a job. One that is queued already keeps its reservation."""
        self._unqueue(want.job)
        self.wants[want.job], kind = want, want.kind
        (self._lanes.get(kind) or self._lanes.setdefault(kind, Lane(kind))).add(want)
        if want.user not in self._turns:
            self._turns[want.user] = next(self._ticket)

    def remove(self, job: int) -> None:
        """Take a job out of the queue, if it is there."""
        self._unqueue(job)
        if str(job) in self.reservations:
            del self.reservations[str(job)]

    def occupy(self, name: str, job: int, share: Share) -> None:
        """Record that a job holds part of a host."""
        if (host := self.hosts.get(name)) and host.shares.get(job) != share:
            host.give_back(job)
            host.take(job, share)
            self.refresh(host)

    def release(self, name: str, job: int) -> None:
        """Give back what a job holds of a host."""
        if host := self.hosts.get(name):
            host.give_back(job)
            self.refresh(host)

    def plan(self, now: float) -> list[Placement]:
        """Start all that may start now."""
        self._explained.clear()
        self._used.clear()
        self._now, rooms = now, [closes - now for closes in set(self._closing.values())]
        placements: list[Placement] = []
        reserved: dict[str, float] = {}
        reservations, stuck = Counter[str](), set[Lane]()
        heap: list[tuple[Standing, int, Want, float]] = []
        ties = itertools.count()

        def push(want: Want | None, most_memory: float = math.inf) -> None:
            if want:
                heapq.heappush(heap, (self._standing(want), next(ties), want, most_memory))

        self._order_reservations()
        for job in self.reservations if self._open else ():
            # A job with a reservation is looked at wherever it stands in its lane, and leads on to no other.
            push(self.wants.get(int(job)), -1)
        for each in self._lanes.values() if self._open else ():
            push(each.first())
        while heap and self._open:
            standing, _, want, most_memory = heapq.heappop(heap)
            if (lane := self._lanes.get(want.kind)) is None:
                continue
            if want.job not in self.wants:
                pass
            elif standing != self._standing(want):
                push(want, most_memory)
                continue
            elif hosts := self._find(want, want.need, self._among(want.need, open_only=True), reserved, now):
                placements.append(self._place(want, hosts, now))
            else:
                first = most_memory < 0 or (lane not in stuck and str(want.job) not in self.reservations)
                if first and reservations.total() < MAX_RESERVATIONS and reservations[want.user] < MAX_OF_ONE_USER:
                    reservations[want.user] += self._reserve(want, reserved, now)
                stuck.add(lane)
                most_memory = most_memory if most_memory < 0 else self._memory_on_offer(want, lane, reserved, now)
                # A job that is like it may yet be short enough to end before a maintenance window.
                room = max((each for each in rooms if each < want.reach), default=0)
                if room > 0 and most_memory < 0:
                    push(lane.shorter(want, room))
            push(lane.first(want.order, most_memory) if most_memory >= 0 else None, most_memory)
        return placements

    def waiting(self, count: int) -> list[Want]:
        """The first job of each kind, as many as would be served first."""
        self._used.clear()
        return heapq.nsmallest(count, filter(None, map(Lane.first, self._lanes.values())), key=self._standing)

    def explain(self, want: Want) -> str:
        """Why the job has not started."""
        key = want.need, want.user, want.veto_kind, want.reach if self._closing else 0
        if key not in self._explained:
            self._explained[key] = self._lack(want)
        holders = sorted(int(job) for job, each in self.reservations.items() if each.nodes and int(job) != want.job)
        others = ", ".join(map(str, holders[:3]))
        return self._explained[key] or (f"the free nodes are reserved for job {others}" if others else "about to start")

    def victims(self, want: Want, candidates: list[int], leaving: Collection[int]) -> list[int]:
        """Which of the running `candidates`, taken in order, must go for the job to fit; none if that would not do."""
        need, needed = want.need, dict[Host, list[int]]()
        for host in self._suitable(self._among(need), want):
            here = [job for job in candidates if job in host.shares]
            for count in range(len(here) + 1):
                if host.has_room(need, gone := {*leaving, *here[:count]}) and host.admits(need, want.user, gone):
                    needed[host] = here[:count]
                    break
        cheapest = need.pick(sorted(needed, key=lambda host: len(needed[host])))
        return sorted({job for host in cheapest for job in needed[host]}) if len(cheapest) == need.nodes else []

    def _unqueue(self, job: int) -> None:
        if want := self.wants.pop(job, None):
            lane = self._lanes[want.kind]
            lane.remove(want)
            if not lane:
                del self._lanes[lane.kind]

    def _order_reservations(self) -> None:
        """The places in line that a user holds go to their jobs of the highest priority."""
        held = sorted((each.since, int(job)) for job, each in self.reservations.items() if int(job) in self.wants)
        holders: dict[tuple[str, int], list[Want]] = {}
        for want in (self.wants[job] for _, job in held):
            holders.setdefault((want.user, want.rank), []).append(want)
        others: dict[tuple[str, int], list[Want]] = {key: [] for key in holders}
        for lane in self._lanes.values() if holders else ():
            first = lane.first()
            while first and str(first.job) in self.reservations:
                first = lane.first(first.order)
            if first and (key := (first.user, first.rank)) in others:
                others[key].append(first)
        for key, wants in holders.items():
            due = sorted([*wants, *sorted(others[key], key=attrgetter("order"))], key=lambda want: -want.priority)
            if due[: len(wants)] != wants:
                places = [self.reservations.pop(str(want.job)) for want in wants]
                self.reservations.update({str(want.job): place for want, place in zip(due, places, strict=False)})

    def _standing(self, want: Want) -> Standing:
        reservation = self.reservations[key] if (key := str(want.job)) in self.reservations else None
        if (user := want.user) not in self._used:
            self._used[user] = self._usage(user)
        since = reservation.since if reservation else math.inf
        return -want.rank, since, self._used[user], self._turns[user], -want.priority, want.job

    def _suitable(self, hosts: Iterable[Host], want: Want, need: Need | None = None) -> Iterator[Host]:
        ends, need, veto = self._now + want.reach, need or want.need, want.veto
        return (
            host for host in hosts if ends <= host.closes and host.could_hold(need) and not (veto and veto(host.name))
        )

    def _among(self, need: Need, *, open_only: bool = False) -> list[Host]:
        hosts = self._open if open_only else self._usable
        if need.only is None or len(need.only) > len(hosts):
            return hosts
        named = (host for host in map(self.hosts.get, need.only) if host and host.usable)
        return sorted(filter(_is_open, named) if open_only else named, key=attrgetter("order"))

    def _lack(self, want: Want) -> str:
        need = want.need

        def enough(hosts: Iterable[Host]) -> bool:
            return len(need.pick(hosts)) == need.nodes

        if not enough(host for host in self._among(need) if host.could_hold(need)):
            able = [host.usable for host in self.hosts.values() if host.could_hold(need)]
            counts = f"{sum(able)} of the {len(able)}"
            return f"waiting for nodes: it needs {need.nodes}, and {counts} that suit it can take jobs"
        ends = self._now + want.reach
        if self._closing and not enough(
            host for host in self._among(need) if host.could_hold(need) and ends <= host.closes
        ):
            host = min((host for host in self._among(need) if host.could_hold(need)), key=attrgetter("closes"))
            cause = (
                "its time limit reaches into"
                if want.time_limit < math.inf
                else "it has no time limit, and must wait for"
            )
            return f"waiting: {cause} the {host.closes_for}"
        if want.veto and not enough(self._suitable(self._among(need), want)):
            able_hosts = (host for host in self._among(need) if host.could_hold(need))
            vetoes = (f"{host.name}: {why}" for host in able_hosts if (why := want.veto(host.name)))
            return f"waiting for other nodes: {'; '.join(itertools.islice(vetoes, 3))}"
        roomy = (host for host in self._among(need, open_only=True) if host.free_memory >= need.memory)
        # Only as many of thousands of nodes are looked at as it takes.
        free, again = itertools.tee(host for host in self._suitable(roomy, want) if host.has_room(need))
        if not enough(free):
            return f"waiting for {need} to come free"
        admitted = enough(host for host in again if host.admits(need, want.user))
        return "" if admitted else "waiting for nodes that no other user has: a job asked for --exclusive=user"

    def _find(self, want: Want, need: Need, hosts: list[Host], reserved: dict[str, float], now: float) -> list[Host]:
        ends = now + want.time_limit
        free = (
            host
            for host in (hosts if len(hosts) >= need.nodes else ())
            if host.free_slots >= need.slots
            and host.free_memory >= need.memory
            and (host.name not in reserved or ends <= reserved[host.name] < math.inf)
            and host.has_room(need)
            and host.admits(need, want.user)
        )
        found = need.pick(self._suitable(free, want, need))
        return found if len(found) == need.nodes else []

    def _memory_on_offer(self, want: Want, lane: Lane, reserved: dict[str, float], now: float) -> int:
        """The most that a later job of the lane could get now, or -1."""
        if not want.need.memory or not lane.first(want.order, want.need.memory - 1):
            return -1
        hosts = sorted(self._among(want.need, open_only=True), key=attrgetter("free_memory"), reverse=True)
        found = self._find(want, want.need.shape, hosts, reserved, now)
        return found[-1].free_memory if found else -1

    def _place(self, want: Want, hosts: list[Host], now: float) -> Placement:
        shares = {host.name: host.carve(want.need, now + want.time_limit, want.user) for host in hosts}
        for name, share in shares.items():
            self.occupy(name, want.job, share)
        self.remove(want.job)
        self._turns[want.user] = next(self._ticket)
        self._used[want.user] += JUST_STARTED * sum(len(share.slots) for share in shares.values())
        return Placement(want.job, shares)

    def _reserve(self, want: Want, reserved: dict[str, float], now: float) -> bool:
        need, held = want.need, self.reservations.get(str(want.job))

        def suitable(hosts: Iterable[Host | None]) -> Iterator[Host]:
            return self._suitable((host for host in hosts if host and host.usable and host.name not in reserved), want)

        def readiness(host: Host) -> tuple[float, bool, int]:
            return host.room_at(need, now), not host.admits(need, want.user), -host.free_slots

        hosts = need.pick(suitable(map(self.hosts.get, held.nodes if held else ())))
        if len(hosts) < need.nodes:
            hosts = need.pick(sorted(suitable(self._among(need)), key=readiness))
        names = [host.name for host in hosts] if len(hosts) == need.nodes else []
        self.reservations[str(want.job)] = Reservation(held.since if held else next(self._ticket), names)
        if names:
            reserved.update(dict.fromkeys(names, max(host.room_at(need, now) for host in hosts)))
        return bool(names)


def _is_open(host: Host) -> bool:
    return host.usable and host.listening and host.free_slots > 0
