#!/bin/bash
# Shows: a requeued job adds to its output if it asks to.
#SBATCH --requeue --open-mode=append
echo "run ${SLURM_RESTART_COUNT-0}"
[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue "$SLURM_JOB_ID"; sleep 60 & wait; }
