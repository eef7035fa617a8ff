#!/bin/bash
# Shows: every task reads all input, unless --input names one or none.
#SBATCH --nodes=2 --ntasks-per-node=1
seq 50000 | srun --label wc -l | sort
seq 3 | srun --label --input=1 wc -l | sort
seq 3 | srun --input=none wc -l
