"""The cost of placing a job, with 1,000 and with 100,000 waiting."""

import itertools
import math
import random
import time

from ansible_collections.nodemend.hpc.files.common.messages.agent import Capacity
from ansible_collections.nodemend.hpc.files.server.jobs.lanes import Want
from ansible_collections.nodemend.hpc.files.server.jobs.resources import Host, Need
from ansible_collections.nodemend.hpc.files.server.jobs.scheduler import Scheduler

NODES, USERS, PLACED = 200, 30, 5000


def cost_per_job(pending):
    """Each user has four kinds of job. Between passes ten jobs end, and the queue is topped up."""
    chance, scheduler, numbers, running = random.Random(1), Scheduler({}, {}, lambda _: 0), itertools.count(1), []
    for index in range(NODES):
        scheduler.refresh(Host(f"n{index}", Capacity(32, 128 << 30), usable=True))
    kinds = [
        (
            f"user{user}",
            Need(chance.choice([1, 1, 1, 2, 4]), chance.choice([1, 4, 16, 32]), chance.randrange(32) << 30),
            chance.choice([600, 7200, 86400, math.inf]),
        )
        for user in range(USERS)
        for _ in range(4)
    ]

    def add(count):
        for user, need, limit in chance.choices(kinds, k=count):
            scheduler.add(Want(next(numbers), user, need, time_limit=limit))

    add(pending)
    placed, began = 0, time.process_time()
    for now in itertools.count():
        placements = scheduler.plan(now)
        running += placements
        add(len(placements))
        if (placed := placed + len(placements)) >= PLACED:
            return (time.process_time() - began) / placed
        for _ in range(min(10, len(running))):
            ended = running.pop(chance.randrange(len(running)))
            for name in ended.shares:
                scheduler.release(name, ended.job)
    raise AssertionError


def main():
    few, many = cost_per_job(1000), cost_per_job(100_000)
    print(
        f"scheduling: {few * 1e6:.0f} us a job with 1,000 pending, {many * 1e6:.0f} us with 100,000:"
        f" {many / few:.2f} times (target 2)"
    )


if __name__ == "__main__":
    main()
