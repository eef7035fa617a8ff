#!/bin/bash
# Shows: scancel --batch --signal reaches the script's trap.
#SBATCH --ntasks=1
trap 'echo trapped; exit 0' USR2
scancel --batch --signal=USR2 "$SLURM_JOB_ID"
sleep 30 &
wait
exit 1
