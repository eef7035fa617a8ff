#!/bin/bash
# Shows: short, joined and shortened options count, and later lines win.
#SBATCH -Jfirst -n2 -N 1
#SBATCH --cpus-per-t 2 --job=second#a comment
echo "$SLURM_JOB_NAME $SLURM_NTASKS $SLURM_CPUS_PER_TASK"
