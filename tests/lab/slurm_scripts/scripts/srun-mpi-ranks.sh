#!/bin/bash
# Shows: MPI's ranks are the tasks' numbers, in any distribution.
#SBATCH --nodes=2 --ntasks-per-node=2
program='from mpi4py import MPI; import os; w = MPI.COMM_WORLD
print(w.rank, w.size, os.environ["SLURM_PROCID"], os.environ["SLURM_NODEID"])'
srun --mpi=pmix --distribution=cyclic python3 -c "$program" 2> /dev/null | sort
