#!/bin/bash
# Shows: --wait kills the tasks that outlast the first by that long.
#SBATCH --nodes=1 --ntasks=2
srun --wait=1 bash -c '[ $SLURM_PROCID = 0 ] || exec sleep 60'
echo "status $?"
