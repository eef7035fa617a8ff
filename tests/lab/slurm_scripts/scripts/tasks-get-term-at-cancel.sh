#!/bin/bash
# Shows: the tasks on all nodes have time to answer the TERM that ends the job.
#SBATCH --nodes=2 --ntasks-per-node=1
trap : TERM
srun bash -c 'trap "sleep 4; touch saved-$SLURM_PROCID; exit" TERM; touch up-$SLURM_PROCID; sleep 60 & wait' &
until [ -e up-0 -a -e up-1 ]; do sleep 0.1; done
scancel "$SLURM_JOB_ID"
wait
wait
