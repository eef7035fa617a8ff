"""A stream of jobs from the real command, while the leader is killed, frozen or cut off.

A site has `nodemend`, `query`, `servers` (each name by its URL), `harm`, `mend`, `stands_by`, and the file `runs` with
`read_runs`. The jobs themselves write that file, so it shows what ran whatever the server believes.
"""

import itertools
import random
import threading
import time
from collections import Counter, defaultdict

from tests.lab.standby.site import provisioned_site
from tests.waiting import wait_for

HARMS = ("kill", "freeze", "cut")


class Stream:
    """One job that prints all the while, and short ones one after another."""

    def __init__(self, site):
        self.site, self.asked, self.acknowledged = site, {}, {}
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._submit_for_ever)

    def __enter__(self):
        self._first_event = max((event["id"] for event in self.site.query("events")), default=0)
        self._name = f"{time.time():.3f}"
        done = f"grep -q ^{self._name}-end {self.site.runs}"
        count = f"n=0; until {done}; do n=$((n+1)); echo $n; sleep 0.2; done; echo total $n"
        self._printer = self._submit(f"echo {self._name}-printer 0 >> {self.site.runs}; {count}").stdout.strip()
        self._thread.start()
        self.wait_for_a_start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def wait_for_a_start(self, since=0):
        """The date at which the first job began that was submitted after `since`."""

        def starts():
            return [float(date) for name, date in self._runs() if self.asked.get(name, -1) > since]

        return min(wait_for(starts, "a job to start", timeout=90, every=0.3))

    def violations(self):
        """After the stream has stopped."""
        site = self.site
        assert self._submit(f"echo {self._name}-end 0 >> {site.runs}").returncode == 0
        wait_for(lambda: not site.query("jobs"), "all jobs to end", every=0.5)
        ran = Counter(name for name, _ in self._runs())
        found = [f"{name} ran {count} times" for name, count in ran.items() if count > 1]
        for name, number in self.acknowledged.items():
            output = site.nodemend("logs", number, check=False)
            if (ran[name], output.stdout) != (1, f"{name}\n"):
                found.append(f"job {number} ran {ran[name]} times, and printed {output.stdout!r} {output.stderr}")
        if len(set(self.acknowledged.values())) < len(self.acknowledged):
            found.append("an id was given out twice")
        *lines, total = site.nodemend("logs", self._printer).stdout.splitlines()
        if [*lines, total] != [*map(str, range(1, len(lines) + 1)), f"total {len(lines)}"]:
            found.append(f"job {self._printer} has lost output")
        events = [event for event in site.query("events", "--limit", 100_000) if event["id"] > self._first_event]
        return found + [
            f"{each['kind']}: {each['node']} {each['message']}" for each in events if each["kind"] != "leader"
        ]

    def _runs(self):
        return [line.split() for line in self.site.read_runs().splitlines() if line.startswith(self._name)]

    def _submit(self, script):
        return self.site.nodemend("submit", "--", "sh", "-c", script, check=False)

    def _submit_for_ever(self):
        for number in itertools.count():
            self.asked[name := f"{self._name}-{number}"] = time.time()
            done = self._submit(f"echo {name} $(date +%s.%N) >> {self.site.runs}; echo {name}")
            if done.returncode == 0:
                self.acknowledged[name] = done.stdout.strip()
            if self._stop.wait(0.3):
                return


def leader(site):
    """By the server's own account."""
    return site.servers[site.query("events", "--kind", "leader")[-1]["message"].split()[0]]


def run(site, harms):
    """Harm the leader in each of those ways. The figures are the median and the longest time until a job starts."""
    took, violations = defaultdict(list), []
    with Stream(site) as stream:
        for harm in harms:
            victim, began = leader(site), time.time()
            site.harm(harm, victim)
            took[harm].append(stream.wait_for_a_start(since=time.time()) - began)
            site.mend(harm, victim)
            wait_for(lambda victim=victim: site.stands_by(victim), f"{victim} to stand by", every=0.3)
            if leader(site) == victim:
                violations.append(f"{victim} leads after its {harm}")
    counts = {"takeovers": len(harms), "jobs under takeovers": len(stream.acknowledged)}
    counts["submissions that failed in a takeover"] = len(stream.asked) - len(stream.acknowledged)
    figures = {f"jobs start after a {harm}": (sorted(each)[len(each) // 2], max(each)) for harm, each in took.items()}
    return {"counts": counts, "figures": figures, "violations": violations + stream.violations()}


def run_in_lab(root, seed, count):
    return run(provisioned_site(), random.Random(seed).choices(HARMS, k=count))
