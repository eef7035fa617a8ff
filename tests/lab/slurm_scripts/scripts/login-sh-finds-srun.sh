#!/bin/sh -l
# Shows: a login shell other than bash finds srun too.
#SBATCH --ntasks=1
srun printenv SLURM_STEPID
