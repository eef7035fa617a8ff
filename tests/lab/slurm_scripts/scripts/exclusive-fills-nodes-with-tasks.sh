#!/bin/bash
# Shows: without --ntasks srun starts one task a node, and with -c as many as fit.
#SBATCH --nodes=2 --exclusive
echo "$SLURM_TASKS_PER_NODE ${SLURM_NTASKS-unset}"
srun printenv SLURM_NODEID | sort
srun -c 2 printenv SLURM_NODEID | sort
