#!/bin/bash
# Two ranks on two nodes write to one file outside the job's directory, read each other's files, and fill a cache.
set -e
mpirun python3 mpi-outside.py
echo finished >> "$OUTSIDE/runs.log"
