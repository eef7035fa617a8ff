#!/bin/bash
# Shows: each task of an array has its index, its range and its own file.
#SBATCH --array=2-8:3%2
#SBATCH --output=out-%A_%3a-%b.txt
echo "$SLURM_ARRAY_TASK_ID of $SLURM_ARRAY_TASK_MIN-$SLURM_ARRAY_TASK_MAX:$SLURM_ARRAY_TASK_STEP"
[ "$SLURM_ARRAY_TASK_ID" != 5 ]
