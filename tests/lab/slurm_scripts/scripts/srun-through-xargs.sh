#!/bin/bash
# Shows: xargs feeds more steps than there are slots.
#SBATCH --nodes=2 --ntasks-per-node=2
seq 9 | xargs -P 4 -I {} srun --exact -N1 -n1 sh -c 'echo $(({} * {})) > square-{}; test {} != 5'
echo "status $?"
