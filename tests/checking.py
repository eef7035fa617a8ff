"""Runs checks for tests: one look at a time, or under a real monitor."""

import contextlib

from ansible_collections.nodemend.hpc.plugins.module_utils.checks.catalog import parse_check, parse_checks, select
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.host import Host, JobView
from ansible_collections.nodemend.hpc.plugins.module_utils.checks.monitor import Monitor

from tests.waiting import wait_for


def check(kind, **settings):
    made = parse_check(kind, settings, kind)
    made.name = kind
    return made


def host(root="", jobs=(), **places):
    return Host(root=str(root), jobs=lambda: JobView(frozenset(jobs)), **{k: str(v) for k, v in places.items()})


def look(kind, on=None, **settings):
    """The status and message of one run."""
    outcome = check(kind, **settings).run(on or host())
    return outcome.status, outcome.message


def write_tree(root, files):
    """A stand-in for /proc or /sys."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")
    return root


def write_script(path, text):
    draft = path.with_name(".draft")
    draft.write_text(f"#!/bin/sh\n{text}\n")
    draft.chmod(0o755)
    return draft.rename(path)


class Watched(Monitor):
    """A monitor of just the given checks, which sweeps fifty times a second."""

    def __init__(self, checks, **places):
        places = {key: value if callable(value) else str(value) for key, value in places.items()}
        super().__init__(select(parse_checks(checks), list(checks)), name="n1", interval=0.02, **places)
        self.heard = []
        self.listeners.append(lambda name, outcome: self.heard.append((name, outcome.status)))

    def faults(self):
        return {fault.name: fault for fault in self.health().faults}

    def results(self):
        return {result.name: result for result in self.health().results}

    def wait_for_fault(self, name):
        return wait_for(lambda: self.faults().get(name), f"the fault {name}", every=0.01)

    def wait_until_healthy(self):
        def healthy():
            assert not self.faults(), self.faults()
            return self.health().swept

        wait_for(healthy, every=0.01)

    def wait_for_runs(self, name, count):
        """Until the check has had this many more outcomes."""
        since = len(self.heard)
        wait_for(lambda: sum(each == name for each, _ in self.heard[since:]) >= count, f"{name} to run", every=0.01)


@contextlib.contextmanager
def watching(checks, **places):
    monitor = Watched(checks, **places)
    monitor.start()
    try:
        wait_for(lambda: monitor.health().swept, "the first sweep", every=0.01)
        yield monitor
    finally:
        monitor.stop()
