#!/bin/bash
# Shows: one file for all, one for each node, appending, and one task's output alone.
#SBATCH --nodes=2 --ntasks-per-node=2
srun -o whole-%J -e none bash -c 'echo out; echo err >&2'
srun -o logs/node-%n --open-mode=append echo line
srun -o logs/node-%n --open-mode=append -N 2 -n 2 echo line
srun -o 2 printenv SLURM_PROCID
