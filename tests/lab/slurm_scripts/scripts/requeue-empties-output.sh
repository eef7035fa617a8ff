#!/bin/bash
# Shows: a requeued job's output starts anew, even if the script has ended meanwhile.
#SBATCH --requeue
echo "run ${SLURM_RESTART_COUNT-0}"
[ -n "$SLURM_RESTART_COUNT" ] || scontrol requeue "$SLURM_JOB_ID"
