#!/bin/bash
# Shows: sbatch reads a script on its input, and with --wait has that job's status.
#SBATCH --ntasks=1
printf '#!/bin/sh\necho "$SLURM_JOB_NAME"\nexit 9\n' | sbatch -Q --wait -o inner
echo "status $?"
