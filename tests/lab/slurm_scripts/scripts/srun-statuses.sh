#!/bin/bash
# Shows: the highest status counts, a signal before any, and a step that cannot be has one too.
#SBATCH --nodes=1 --ntasks=3
srun bash -c 'exit $SLURM_PROCID'; echo $?
srun bash -c '[ $SLURM_PROCID = 1 ] && kill -USR2 $$; exit 200'; echo $?
srun -n 1 no-such-program; echo $?
srun -n 4 true; echo $?
srun --no-such-option true > /dev/null 2>&1; echo $?
