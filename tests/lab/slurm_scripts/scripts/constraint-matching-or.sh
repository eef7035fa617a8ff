#!/bin/bash
# Shows: [a|b] takes nodes that all have the same one of the two, and only n2 and n3 do.
#SBATCH --nodes=2
#SBATCH --constraint="[a|b]"
[[ $SLURM_JOB_NODELIST == "n[2-3]" || $SLURM_JOB_NODELIST == "node[0-1]" ]]
