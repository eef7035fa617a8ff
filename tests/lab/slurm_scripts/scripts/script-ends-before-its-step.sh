#!/bin/bash
# Shows: a step that the script does not wait for ends with it, and the status is the script's.
#SBATCH --nodes=2 --ntasks-per-node=1
srun sh -c 'touch up-$SLURM_PROCID; sleep 60; touch late' &
until [ -e up-0 -a -e up-1 ]; do sleep 0.1; done
exit 4
