#!/bin/bash
# Shows: a task may start a step of its own beside itself.
#SBATCH --nodes=2 --ntasks-per-node=1
srun -N1 -n1 --relative=1 sh -c 'srun --overlap -N1 -n1 echo inner; echo outer $?'
