"""Runs the checks, each at its own pace and none behind another, and keeps the node's gate."""

from __future__ import annotations

import dataclasses
import functools
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..messages.health import CheckResult, Fault, Health
from ..text import printable
from ..units import format_duration
from .base import Check, Outcome
from .gate import Gate, on_clear, on_fail, on_pass
from .gate_file import GateFile
from .host import Host, JobView
from .slot import Slot, aside

if TYPE_CHECKING:
    from ..messages.jobs import JobSpec

HAND_OVER = 0.02
"""Checks share one thread, which is cheapest, until one of them takes this long; the rest then get another."""
JOB_PATIENCE = 2.0
"""How long a job waits for the checks that come before it."""
MAX_MESSAGE = 500


class Monitor:
    """`on_change` is called, from any thread, when a fault comes or goes or a check changes its status."""

    def __init__(
        self,
        definitions: Mapping[str, Check],
        *,
        name: str,
        state_dir: str | None = None,
        scratch_dir: str | None = None,
        checks_dir: str | None = None,
        interval: float = 3.0,
        jobs: Callable[[], JobView] = JobView,
        on_change: Callable[[], None] = lambda: None,
        standalone: bool = False,
    ) -> None:
        self.host = Host(
            state_dir=state_dir, scratch_dir=scratch_dir, checks_dir=checks_dir, jobs=jobs, standalone=standalone
        )
        self.listeners: list[Callable[[str, Outcome], None]] = []
        """Each hears every outcome, and must be quick."""
        self.job_listeners: list[Callable[[bool], None]] = []
        """Each hears whether a job that just ended failed."""
        self.on_mended: Callable[[], None] | None = None
        """If set, the node's last fault does not lift by itself. This is called, quickly, and `release` lifts it."""
        self._interval, self._on_change = interval, on_change
        self._file = GateFile(f"{state_dir}/gate.json" if state_dir and not standalone else None, self._gates)
        self._remembered = self._file.load()
        self._slots = {
            key: self._new_slot(key, dataclasses.replace(check))
            for key, check in definitions.items()
            if check.hosts is None or check.hosts(name)
        }
        for key, slot in self._slots.items():
            slot.check.name = key
        self.host.configured = frozenset(self._slots)
        self.host.name = name
        self.host.look_again = self._look_again
        self._lock = threading.Lock()
        self._finished = threading.Condition(self._lock)
        self._wake = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep_forever, name="checks", daemon=True)
        self._swept = not self._slots
        self._changed = False

    def start(self) -> None:
        """Begin sweeping."""
        self._sweeper.start()

    def stop(self) -> None:
        """End the commands of running checks. A probe that is stuck in the kernel is abandoned."""
        self.host.stopping.set()
        self._wake.set()
        if self._sweeper.is_alive():
            self._sweeper.join()
        with self._lock:
            self._finished.wait_for(lambda: all(slot.started is None for slot in self._slots.values()), 1)
            idle = [slot for slot in self._slots.values() if slot.started is None]
        for slot in idle:
            slot.check.close()
        self._file.save(patience=2)
        self.host.mounts.close()

    def health(self) -> Health:
        """The faults and the latest results, at once."""
        with self._lock:
            faults = [slot.gate.fault for slot in self._slots.values() if slot.gate.fault]
            outcomes = [(slot.name, slot.outcome) for slot in self._slots.values() if slot.outcome]
            swept = self._swept
        results = [
            CheckResult(name, seen.status, _one_line(seen.message), seen.measurements) for name, seen in outcomes
        ]
        return Health(swept, faults, results)

    def lasting_files(self) -> dict[str, str]:
        """All that the checks remember over a reboot, by the name of its file in the state directory."""
        directory = Path(self.host.state_dir or "/nonexistent")
        paths = [*directory.glob("baseline.json"), *sorted(directory.glob("check-*.json"))]
        return {"gate.json": self._file.text(), **{path.name: path.read_text() for path in paths}}

    def before_job(self, spec: JobSpec) -> str | None:
        """Why the job cannot start here. Mounts and room are looked at now, not as of the last sweep."""
        for slot, outcome in self._look_now(lambda check: check.BEFORE_JOB):
            if outcome is None:
                return f"{slot.name} does not answer"
            if outcome.status == "fail":
                return f"{slot.name}: {_one_line(outcome.message)}"
            if reason := slot.check.no_room(spec, self.host, outcome):
                return reason
        return None

    def sickness(self) -> str | None:
        """What is wrong with the node, after a fresh look by the checks that run at every sweep."""
        self._look_now(lambda check: check.SWEEPS == 1 and check.interval is None)
        with self._lock:
            faults = [slot.gate.fault for slot in self._slots.values() if slot.gate.fault and slot.mended is None]
        return next((f"{fault.name}: {fault.message}" for fault in faults if fault.kind != "test_job"), None)

    def release(self, tested: float) -> None:
        """Lift the faults that were mended before a test job began, at this time on the monotonic clock."""
        with self._lock:
            for slot in self._slots.values():
                if slot.mended is not None and slot.mended <= tested:
                    slot.gate, slot.mended = dataclasses.replace(slot.gate, fault=None), None
                    self._changed = self._file.stale = True
        self._announce()

    def after_job(self, failed: bool) -> None:
        """Have the next sweep see whether the job released everything."""
        self.host.last_job = time.monotonic()
        with self._lock:
            for slot in self._slots.values():
                if slot.check.AFTER_JOB:
                    slot.due = 0
        for listener in self.job_listeners:
            listener(failed)

    def clear(self, fault: str) -> None:
        """Lift the hold on a fault. The fault itself goes if its check now passes."""
        with self._lock:
            slot = self._slots.get(fault)
        if slot:
            slot.check.clear(self.host)
            with self._lock:
                slot.gate, slot.due = on_clear(slot.gate, slot.check), 0
                # A run under way may have looked before the clearing.
                slot.overdue = slot.started is not None
                self._changed = self._file.stale = True
            self._announce()
            self._wake.set()

    def add(self, name: str, check: Check) -> None:
        """Watch one more thing, for a service of the agent."""
        check.name = name
        with self._lock:
            self._slots[name] = self._new_slot(name, check)
        self._wake.set()

    def run_now(self, name: str) -> None:
        """Run one check without waiting for its turn, and give it a moment to answer."""
        self._look_now(lambda check: check.name == name)

    def _look_now(self, wanted: Callable[[Check], bool]) -> list[tuple[Slot, Outcome | None]]:
        """The outcome is None for a check that does not answer in time."""
        with self._lock:
            slots = [s for s in self._slots.values() if wanted(s.check) and s.check.gate and not s.check.is_family()]
            before = {slot: slot.runs for slot in slots}
            for slot in slots:
                if slot.started is not None and not slot.overdue:
                    slot.due = 0  # The run under way may have looked too early.
            batch = self._claim(slots, time.monotonic())
        self._dispatch(batch)
        with self._lock:
            self._finished.wait_for(lambda: all(s.runs > before[s] or s.overdue for s in slots), JOB_PATIENCE)
            return [(slot, slot.outcome if slot.runs > before[slot] else None) for slot in slots]

    def _look_again(self, kinds: Container[str]) -> None:
        with self._lock:
            for slot in self._slots.values():
                if slot.check.KIND in kinds and not self.host.standalone:
                    slot.due = 0

    def _new_slot(self, name: str, check: Check, family: str | None = None) -> Slot:
        gate = self._remembered.pop(name, None) or Gate()
        return Slot(name, check, dataclasses.replace(gate, proven=False) if check.gate else Gate(), family)

    def _sweep_forever(self) -> None:
        next_sweep = wake_at = time.monotonic()
        while not self.host.stopping.is_set():
            now = time.monotonic()
            if now >= next_sweep:
                next_sweep = now + self._interval
            self.host.new_sweep()
            with self._lock:
                self._expire(now, overslept=now - wake_at)
                self._abandon_probes_of_detached_mounts()
                batch = self._claim([slot for slot in self._slots.values() if slot.due <= now], now)
            self._dispatch(batch)
            self._announce()
            self._file.save()
            with self._lock:
                deadlines = [s.deadline for s in self._slots.values() if s.started is not None and not s.overdue]
            wake_at = min([next_sweep, *deadlines])
            if self._wake.wait(wake_at - time.monotonic()):
                self._wake.clear()

    def _expire(self, now: float, overslept: float) -> None:
        """A stuck probe counts against its check at each turn, and no second one is started."""
        for slot in list(self._slots.values()):
            if slot.started is not None and not slot.overdue and overslept > 1:
                slot.started = min(slot.started + overslept, now)  # The whole agent stood still, not this probe.
            if slot.started is not None and now >= slot.deadline and (not slot.overdue or slot.due <= now):
                slot.overdue = True
                self._record(slot, slot.check.timed_out(f"no answer in {format_duration(slot.check.timeout)}"), now)

    def _abandon_probes_of_detached_mounts(self) -> None:
        """They may never return. A check that names no path, or a link, may wait on the same mount as one that does."""
        stuck = [slot for slot in self._slots.values() if slot.overdue]
        if any(slot.lost_its_mount(self.host) for slot in stuck):
            self._slots.update({slot.name: slot.successor() for slot in stuck})

    def _claim(self, slots: Iterable[Slot], now: float) -> deque[Slot]:
        batch = deque(slot for slot in slots if slot.started is None)
        for slot in batch:
            slot.started, slot.due = now, math.inf
        return batch

    def _dispatch(self, batch: deque[Slot]) -> None:
        while batch:
            aside(functools.partial(self._work, batch), HAND_OVER)

    def _work(self, batch: deque[Slot]) -> None:
        while True:
            try:
                slot = batch.popleft()
            except IndexError:
                return
            slot.started = started = time.monotonic()
            found = slot.look(self.host)
            with self._lock:
                if not slot.overdue and not self.host.stopping.is_set():
                    if isinstance(found, Outcome):
                        self._record(slot, found, started)
                    else:
                        self._adopt(slot, found, started)
                slot.started, slot.overdue = None, False
                slot.runs += 1
                self._finished.notify_all()
            self._announce()

    def _record(self, slot: Slot, outcome: Outcome, started: float) -> None:
        check, before = slot.check, slot.gate
        if outcome.status == "fail" and not check.gate:
            outcome.status = "warn"
        if outcome.status == "fail":
            facts = {key: _one_line(value) for key, value in {**check.facts(), **outcome.facts}.items()}
            fault = Fault(slot.name, check.KIND, _one_line(outcome.message), facts, outcome.held)
            slot.gate, slot.mended = on_fail(before, check, fault, time.time()), None
        elif outcome.status != "unknown" and slot.mended is None:
            slot.gate = on_pass(before, check)
            if before.fault and not slot.gate.fault:
                self._await_test(slot, before.fault)
        if slot.gate is not before and (_gist(before), before.bounces) != (_gist(slot.gate), slot.gate.bounces):
            self._changed = self._file.stale = True
        if slot.outcome is None or slot.outcome.status != outcome.status:
            self._changed = True
        slot.outcome = outcome
        self._reschedule(slot, started)
        for listener in self.listeners:
            listener(slot.name, outcome)

    def _await_test(self, slot: Slot, fault: Fault) -> None:
        last = all(not other.gate.fault or other.mended is not None for other in self._slots.values())
        if self.on_mended and last and fault.kind != "test_job":
            waiting = dataclasses.replace(fault, message="it passes again, and the node returns if its test job does")
            slot.gate, slot.mended = dataclasses.replace(slot.gate, fault=waiting), time.monotonic()
            self.on_mended()

    def _adopt(self, family: Slot, members: dict[str, Check], started: float) -> None:
        """Follow a family's list. A subject that the operator configured by name is left to that check."""
        current = {name: slot for name, slot in self._slots.items() if slot.family == family.name}
        for name in current.keys() & members.keys():
            if current[name].check is not members[name] and current[name].check.facts() != members[name].facts():
                current[name].check, members[name].name = members[name], name
        if members.keys() != current.keys():
            named = [slot.check for slot in self._slots.values() if slot.family is None]
            for name in current.keys() - members.keys():
                del self._slots[name]
                self._changed = self._file.stale = True
            for name, check in members.items():
                if name not in self._slots and not any(other.covers(check) for other in named):
                    check.name = name
                    self._slots[name] = self._new_slot(name, check, family.name)
                    self._wake.set()
        if family.outcome:
            family.outcome, family.gate, self._changed = None, Gate(), True
        self._reschedule(family, started)

    def _reschedule(self, slot: Slot, started: float) -> None:
        troubled = slot.gate.failures or slot.gate.fault
        if slot.check.is_family():
            period = self._interval * slot.check.FAMILY_SWEEPS
        else:
            period = slot.check.interval or self._interval * (1 if troubled else slot.check.SWEEPS)
        if not (troubled or slot.check.interval):
            period = max(period, slot.check.rest(time.monotonic() - started))
        if self.host.standalone:
            slot.due = math.inf
        elif slot.due or slot.overdue:
            # Checks run at sweeps, so one that is due between two takes the nearer.
            slot.due = started + period - min(period, self._interval) / 2
        slot.reported = True
        if not self._swept and all(each.reported for each in self._slots.values()):
            self._swept = self._changed = True

    def _announce(self) -> None:
        if self._changed:
            self._changed = False
            self._on_change()
            self._file.save()

    def _gates(self) -> dict[str, Gate]:
        with self._lock:
            gates = {name: slot.gate for name, slot in self._slots.items() if slot.gate.fault or slot.gate.bounces}
            return gates if self._swept else {**self._remembered, **gates}


def _gist(gate: Gate) -> object:
    """What makes a fault a different one. Its figures move at every sweep, which is no news."""
    fault = gate.fault
    return fault and (fault.held, fault.facts, [letter for letter in fault.message if letter.isalpha()])


def _one_line(text: str) -> str:
    return printable(text[:MAX_MESSAGE])[:MAX_MESSAGE]
