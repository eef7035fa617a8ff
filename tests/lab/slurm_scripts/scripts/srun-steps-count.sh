#!/bin/bash
# Shows: steps are numbered from 0, and those that do not fit wait for their turn.
#SBATCH --nodes=1 --ntasks=2
for step in 1 2 3 4; do srun -n 1 --exact printenv SLURM_STEP_ID & done | sort
