#!/bin/bash
# Shows: at the time limit the tasks on all nodes have time to answer TERM.
#SBATCH --time=1
#SBATCH --nodes=2 --ntasks-per-node=1
trap : TERM
srun bash -c 'trap "sleep 4; touch saved-$SLURM_PROCID; exit" TERM; sleep 600 & wait' &
wait
wait
