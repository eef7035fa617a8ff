#!/bin/bash
# Shows: a step of one task for each node, and a service that the later steps use.
#SBATCH --nodes=2 --ntasks-per-node=2
srun --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 printenv SLURM_NODEID | sort
last=$(scontrol show hostnames | tail -n 1)
srun --overlap -N1 -n1 -w "$last" sh -c 'touch up; until [ -e stop ]; do sleep 0.1; done; echo served' &
until [ -e up ]; do sleep 0.1; done
srun --overlap printenv SLURM_LOCALID | sort | uniq -c
touch stop
wait
