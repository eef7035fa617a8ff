#!/bin/bash
# Shows: USR1 to srun reaches the tasks on all nodes.
#SBATCH --nodes=2 --ntasks-per-node=1
srun bash -c 'trap "echo got; exit 3" USR1; touch up-$SLURM_PROCID; sleep 60 & wait' &
until [ -e up-0 -a -e up-1 ]; do sleep 0.1; done
kill -USR1 $!
wait $!
echo "status $?"
