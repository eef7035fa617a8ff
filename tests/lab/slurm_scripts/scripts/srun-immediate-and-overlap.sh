#!/bin/bash
# Shows: a busy slot fails --immediate, and --overlap shares it.
#SBATCH --ntasks=1
srun bash -c 'touch busy; until [ -e over ]; do sleep 0.1; done' &
until [ -e busy ]; do sleep 0.1; done
srun --immediate true
echo "status $?"
srun --overlap touch over
wait
