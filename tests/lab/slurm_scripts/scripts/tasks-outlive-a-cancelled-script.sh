#!/bin/bash
# Shows: tasks have their time after TERM, though the script dies of it at once.
#SBATCH --nodes=2 --ntasks-per-node=1
(until [ -e up-0 -a -e up-1 ]; do sleep 0.1; done; scancel "$SLURM_JOB_ID") &
srun bash -c 'trap "sleep 3; touch saved-$SLURM_PROCID; exit" TERM; touch up-$SLURM_PROCID; sleep 60 & wait'
echo not reached
