#!/bin/bash
# Shows: the submitter's variables stay behind, also for srun until the script says otherwise.
#SBATCH --export=NONE
echo "${SUBMITTED_AT-unset} $SLURM_EXPORT_ENV"
export COLOUR=red
srun /usr/bin/printenv COLOUR || echo "not in the task"
SLURM_EXPORT_ENV=ALL srun /usr/bin/printenv COLOUR
