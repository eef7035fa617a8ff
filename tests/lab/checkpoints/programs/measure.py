"""measure.py WHAT [MIB]: the jobs of the benchmark, which report what they feel themselves."""

import sys
import time


def hold():
    """Holds so many MiB of random numbers, and prints the length of each pause."""
    import numpy

    values = numpy.random.default_rng(0).random(int(sys.argv[2]) << 17)
    print("ready", len(values), flush=True)
    before = time.time()
    while True:
        time.sleep(0.002)
        if (now := time.time()) - before > 0.015:
            print("paused", now - before, flush=True)
        before = now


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


{"hold": hold, "tick": tick, "exchange": exchange}[sys.argv[1]]()
