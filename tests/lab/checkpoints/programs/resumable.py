"""resumable.py STEPS GATE: an MPI program that keeps a restart file for each rank, and waits halfway for the gate.

It writes by the submit directory's full path, as scripts that use $SLURM_SUBMIT_DIR do.
"""

import json
import os
import sys
import time

from mpi4py import MPI

world, steps, gate = MPI.COMM_WORLD, int(sys.argv[1]), sys.argv[2]
home = os.environ["SLURM_SUBMIT_DIR"]
history = [world.rank + 1]
if os.path.exists(path := f"{home}/restart.{world.rank}"):
    with open(path) as file:
        history = json.load(file)
del history[world.allreduce(len(history), MPI.MIN) :]
began = len(history)
while len(history) <= steps:
    if len(history) == steps // 2 and world.rank == 0:
        print("halfway", file=sys.stderr, flush=True)
    while len(history) == steps // 2 and not world.allreduce(os.path.exists(gate), MPI.LAND):
        time.sleep(0.05)
    history.append((world.allreduce(history[-1]) * 31 + world.rank) % 1000003)
    with open(f"{path}.new", "w") as file:
        json.dump(history, file)
    os.replace(f"{path}.new", path)
results = world.gather(history[-1])
if world.rank == 0:
    print(f"result {results}")
    print(f"began at step {began}", file=sys.stderr)
