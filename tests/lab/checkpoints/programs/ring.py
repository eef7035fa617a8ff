"""ring.py STEPS [GATE]: passes an array round the ranks, and prints a hash that depends on every message.

With a gate, it waits halfway until that file exists, exchanging messages all the while.
"""

import hashlib
import os
import sys
import time

import numpy
from mpi4py import MPI

world, steps = MPI.COMM_WORLD, int(sys.argv[1])
right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
values = numpy.random.default_rng(world.rank).random(1 << 17)
for step in range(steps):
    if step == steps // 2 and len(sys.argv) > 2:
        while not world.allreduce(os.path.exists(sys.argv[2]), MPI.LAND):
            time.sleep(0.02)
    theirs = numpy.empty_like(values)
    world.Sendrecv(values, right, recvbuf=theirs, source=left)
    values = (values * 3.7 + theirs + world.allreduce(float(values[step]))) % 1
    if world.rank == 0 and step % 10 == 9:
        print(f"step {step + 1} of {steps}", flush=True)
    time.sleep(float(os.environ.get("RING_PAUSE", "0")))
digests = world.gather(hashlib.sha256(values).digest())
if world.rank == 0:
    result = hashlib.sha256(b"".join(digests)).hexdigest()[:16]
    print(f"result {result} from {world.size} ranks")
    with open("result", "w") as file:
        print(result, file=file)
