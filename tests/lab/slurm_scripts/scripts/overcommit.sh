#!/bin/bash
# Shows: more tasks than slots run with --overcommit.
#SBATCH --nodes=1 --ntasks=6 --overcommit
echo "$SLURM_CPUS_ON_NODE"
srun printenv SLURM_PROCID | sort
