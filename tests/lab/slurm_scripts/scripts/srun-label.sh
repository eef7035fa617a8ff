#!/bin/bash
# Shows: every line gets its task's number, also a last one that is not ended.
#SBATCH --nodes=1 --ntasks=2
srun -l printf 'a\nb' | sort
