#!/bin/bash
# Shows: short, joined and shortened options count, and later lines win.
#SBATCH -Jfirst -n2 -N 1
#SBATCH --job=second --cpus-per-t 2 # a comment
echo "$SLURM_JOB_NAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK"
