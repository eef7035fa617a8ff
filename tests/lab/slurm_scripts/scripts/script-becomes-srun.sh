#!/bin/bash
# Shows: with exec, the step's status is the job's.
#SBATCH --nodes=2 --ntasks-per-node=1
exec srun sh -c 'touch ran-$SLURM_PROCID; exit $((SLURM_PROCID * 3))'
