"""measure.py WHAT [MIB [GATES]]: the jobs of the benchmark, which report what they feel themselves."""

import hashlib
import itertools
import mmap
import os
import random
import sys
import time


def hold(stirred=0):
    """Holds so many MiB of random numbers, keeps changing a share of them, and prints the length of each pause."""
    import numpy

    values = numpy.random.default_rng(0).random(int(sys.argv[2]) << 17)
    print("ready", len(values), flush=True)
    before, pages = time.time(), values[: int(len(values) * stirred) : mmap.PAGESIZE // 8]
    for turn in itertools.count():
        pages[turn % 100 :: 100] += 1
        time.sleep(0.002)
        if (now := time.time()) - before > 0.015:
            print("paused", now - before, flush=True)
        before = now


def churn():
    """In each of six turns, rewrites another 2% of so many MiB, prints their checksum, and waits at a gate.

    It also begins to use a page ahead of the others, which moves them all in the image.
    """
    size, ahead, numbers = int(sys.argv[2]) << 20, 6 * mmap.PAGESIZE, random.Random(0)
    memory = mmap.mmap(-1, ahead + size, mmap.MAP_PRIVATE)
    memory.seek(ahead)
    for _ in range(size >> 20):
        memory.write(numbers.randbytes(1 << 20))
    for turn in range(6):
        memory[turn * mmap.PAGESIZE] = 1
        memory.seek(ahead + turn * (size // 6))
        memory.write(numbers.randbytes(size // 50))
        print(f"turn {turn}:", hashlib.sha256(memoryview(memory)[ahead:]).hexdigest(), flush=True)
        while not os.path.exists(f"{sys.argv[3]}/{turn}"):
            time.sleep(0.05)


def tick():
    """Prints the time of the first all-reduce after each long pause."""
    from mpi4py import MPI

    before = 0
    while True:
        MPI.COMM_WORLD.allreduce(1)
        if (now := time.time()) - before > 3 and MPI.COMM_WORLD.rank == 0:
            print("computing", now, flush=True)
        before = now
        time.sleep(0.01)


def exchange():
    """Prints the best round trip between two ranks, of 8 bytes and of 4 MiB, in seconds."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    for size, count in ((8, 500), (4 << 20, 10)):
        message, other, best = bytearray(size), 1 - world.rank, float("inf")
        for _ in range(10):
            began = time.perf_counter()
            for _ in range(count):
                for step in (world.Send, world.Recv) if world.rank else (world.Recv, world.Send):
                    step(message, other)
            best = min(best, (time.perf_counter() - began) / count)
        if world.rank == 0:
            print(best)


{"hold": hold, "stir": lambda: hold(0.02), "churn": churn, "tick": tick, "exchange": exchange}[sys.argv[1]]()
