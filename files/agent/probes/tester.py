"""Picks the moments for test jobs, and turns their results into the verdict of the check `test_job`."""

from __future__ import annotations

import math
import os
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from ....plugins.module_utils.checks.base import Check, Outcome
from ....plugins.module_utils.checks.host import Host
from ....plugins.module_utils.checks.memo import Memo
from ....plugins.module_utils.checks.monitor import Monitor
from ...common.messages.probes import SHIPPED_REVISION, Offer, TestResult
from ..agent import Agent
from ..attempts import Attempt
from ..link import LOCAL_JOBS
from .exchange import ProbeClient
from .record import Record, after, too_slow
from .running import Run, others_running, run_test

Occasion = Literal["routine", "mended", "failures", "retest"]
NAME = "test_job"
TRIAGE_PATIENCE = 20
"""How long the report of a failed job waits for the test jobs."""
PUT_OFF = 30
"""Sweeps until the next try, when a routine test job finds the node busy or sick."""
QUICK, REST = 10, 20
"""Failing jobs may keep a quick test job running. A longer one rests for REST times its length."""


@dataclass
class _Saved:
    offers: list[Offer] = field(default_factory=list)
    records: dict[str, Record] = field(default_factory=dict)


@dataclass
class _Plan:
    """When one test job runs next. Times are on the monotonic clock."""

    due: float
    failed_jobs: int = 0
    waits_for_idle: bool = False
    rested: float = 0
    reported: float = -math.inf
    last: Run | None = None


@dataclass(eq=False, repr=False)
class _Verdict(Check):
    """Shows the tester's verdict to the gate. The tester counts passes itself."""

    KIND = NAME
    SWEEPS = 20

    passes: int = 1
    look: Callable[[], Outcome] = field(default=lambda: Outcome("unknown", ""))
    again: Callable[[], None] = field(default=lambda: None)

    def run(self, host: Host) -> Outcome:
        return self.look()

    def clear(self, host: Host) -> None:
        self.again()


class ProbeScheduler:
    """Runs the test jobs one at a time, in one thread. Other threads only say what is wanted."""

    def __init__(self, agent: Agent, monitor: Monitor, user: str) -> None:
        self._agent, self._monitor, self._user = agent, monitor, user
        self._memo = Memo(_Saved, monitor.host, NAME)
        self._saved = self._memo.value
        self._news = threading.Condition()
        self._plans = {offer.test.name: self._first_plan(offer) for offer in self._saved.offers}
        self._fresh: list[Offer] | None = None
        self._mended = False
        self._asked = self._answered = 0
        self._client = ProbeClient(agent.config, self._take_offers)

    def start(self) -> None:
        """Join the agent."""
        agent, monitor = self._agent, self._monitor
        monitor.add(NAME, _Verdict(look=self._verdict, again=self._retest_now))
        monitor.job_listeners.append(self._count)
        if not agent.config.observe:
            monitor.on_mended = self._on_mended
        agent.on_notices.append(self._client.hear)
        agent.on_attempt.append(self._on_attempt)
        agent.failure_checks.append(self._find_fault)
        agent.run(self._client.sync_for_ever)
        agent.run(self.test_for_ever)

    def test_for_ever(self) -> None:
        """Run what is wanted, then sleep until more is."""
        while True:
            with self._news:
                while not (self._fresh is not None or self._mended or self._asked > self._answered):
                    wait = min((plan.due for plan in self._plans.values()), default=math.inf) - time.monotonic()
                    if wait <= 0:
                        break
                    self._news.wait(min(wait, 86400))
                fresh, mended, asked = self._fresh, self._mended, self._asked
                self._fresh, self._mended = None, False
            if fresh is not None:
                self._adopt(fresh)
            began = time.monotonic()
            for offer in self._saved.offers:
                if occasion := self._occasion(offer, mended, asked > self._answered):
                    self._test(offer, occasion)
            self._agent.pause(NAME, None)
            self._memo.save()
            if mended:
                self._monitor.release(began)
            with self._news:
                self._answered = asked
                self._news.notify_all()

    def _first_plan(self, offer: Offer) -> _Plan:
        record = self._saved.records.get(offer.test.name)
        changed = record is None and offer.revision != SHIPPED_REVISION
        at_once = changed or (record and record.failure)
        return _Plan(0 if at_once else time.monotonic() + offer.test.every * random.uniform(0.1, 1))

    def _adopt(self, offers: list[Offer]) -> None:
        before = {offer.revision for offer in self._saved.offers}
        records, plans, kept = self._saved.records, self._plans, {offer.revision for offer in offers}
        self._saved.records = {name: record for name, record in records.items() if record.revision in kept}
        self._plans = {
            offer.test.name: plans[offer.test.name] if offer.revision in before else self._first_plan(offer)
            for offer in offers
        }
        self._saved.offers = offers
        self._monitor.run_now(NAME)

    def _occasion(self, offer: Offer, mended: bool, asked: bool) -> Occasion | None:
        plan, now = self._plans[offer.test.name], time.monotonic()
        if offer.trusted and mended:
            return "mended"
        # Being asked means that one job has failed, even if another has succeeded since.
        if offer.trusted and asked and max(plan.failed_jobs, 1) >= offer.test.after_failures and now >= plan.rested:
            return None if self._record(offer).failure else "failures"
        if now < plan.due:
            return None
        retest = offer.trusted and self._record(offer).failure
        sick = any(fault.name != NAME for fault in self._monitor.health().faults)
        if sick or (not retest and others_running(self._agent)):
            plan.due = now + min(PUT_OFF * self._agent.config.sweep_interval, offer.test.every)
            plan.waits_for_idle = not sick
            return None
        return "retest" if retest else "routine"

    def _test(self, offer: Offer, occasion: Occasion) -> None:
        test, plan, record = offer.test, self._plans[offer.test.name], self._record(offer)
        if occasion == "failures" and test.after_failures > 1:
            self._agent.pause(NAME, f"jobs keep failing, so test job {test.name} is running")
        run = self._run(offer, occasion)
        if run and too_slow(record, test, run):  # Once may be chance.
            run = self._run(offer, occasion)
        now, plan.waits_for_idle = time.monotonic(), False
        # A full disk or a lost mount fails a test job too, and has a check of its own to say so.
        if run is None or (run.status == "fail" and self._monitor.sickness()):
            plan.due = now + min(PUT_OFF * self._agent.config.sweep_interval, test.every)
            return
        if slow := too_slow(record, test, run):
            run = run._replace(status="fail", message=slow)
        new = after(record, run)
        self._saved.records = {**self._saved.records, test.name: new}
        plan.due = now + (min(new.retest_after(), test.every) if new.failure else test.every)
        plan.failed_jobs, plan.rested = 0, now + (run.seconds * REST if run.seconds and run.seconds > QUICK else 0)
        routine_pass = occasion == "failures" and run.status == "pass" and now - plan.reported < 60
        if not routine_pass:
            plan.reported, key = now, os.urandom(8).hex()
            self._client.send_result(TestResult(key, test.name, offer.revision, time.time(), occasion, *run[:4]))
        plan.last = run
        self._monitor.run_now(NAME)

    def _run(self, offer: Offer, occasion: Occasion) -> Run | None:
        def give_way() -> bool:
            if self._fresh is not None and all(other.revision != offer.revision for other in self._fresh):
                return True
            waited_for = self._mended or self._asked > self._answered
            return occasion == "routine" and (waited_for or others_running(self._agent))

        return run_test(self._agent, offer.test, self._user, give_way)

    def _record(self, offer: Offer) -> Record:
        return self._saved.records.get(offer.test.name) or Record(offer.revision)

    def _verdict(self) -> Outcome:
        offers, plans = self._saved.offers, self._plans
        runs = {name: plan.last for name, plan in plans.items() if plan.last}
        measured = {f"{name}_seconds": run.seconds for name, run in runs.items() if run.seconds}
        for offer in sorted(offers, key=lambda offer: not offer.trusted):
            if failure := self._record(offer).failure:
                name = offer.test.name
                return Outcome("fail" if offer.trusted else "warn", f"{name}: {failure}", measured, test=name)
        for name, run in runs.items():
            if run.status == "unknown":
                return Outcome("unknown", f"{name}: {run.message}")
        return Outcome(
            "pass", f"passed: {', '.join(runs)}" if runs else "none has run since the agent started", measured
        )

    def _take_offers(self, offers: list[Offer]) -> None:
        with self._news:
            self._fresh = offers
            self._news.notify_all()

    def _on_mended(self) -> None:
        with self._news:
            self._mended = True
            self._news.notify_all()

    def _retest_now(self) -> None:
        """The operator vouches for the node, so its usual times are learned anew too."""
        with self._news:
            self._saved.records = {name: replace(record, times=[]) for name, record in self._saved.records.items()}
            for plan in self._plans.values():
                plan.due = 0
            self._news.notify_all()

    def _count(self, failed: bool) -> None:
        for plan in self._plans.values():
            plan.failed_jobs = plan.failed_jobs + 1 if failed else 0

    def _on_attempt(self, attempt: Attempt) -> None:
        if attempt.job >= LOCAL_JOBS or not attempt.ended or not attempt.state:
            return
        waiting = [plan for plan in self._plans.values() if plan.waits_for_idle]
        if attempt.supervised and attempt.state.status.outcome == "declined":
            self._count(failed=True)
            self._ask()
        elif waiting and not others_running(self._agent):
            with self._news:
                for plan in waiting:
                    plan.due = 0
                self._news.notify_all()

    def _ask(self) -> int:
        with self._news:
            self._asked += 1
            self._news.notify_all()
            return self._asked

    def _find_fault(self) -> str | None:
        """After a job has failed: what is wrong with the node, if anything is."""
        if sickness := self._monitor.sickness():
            return sickness
        if self._verdict().status != "fail":
            ticket = self._ask()
            with self._news:
                self._news.wait_for(lambda: self._answered >= ticket, TRIAGE_PATIENCE)
        verdict = self._verdict()
        return f"{NAME}: {verdict.message}" if verdict.status == "fail" else None
