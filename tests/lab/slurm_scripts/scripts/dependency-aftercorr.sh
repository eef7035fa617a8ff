#!/bin/bash
# Shows: each task waits for the task of the same index.
#SBATCH --ntasks=1
first=$(sbatch --parsable --array=1-2 -o none --wrap 'sleep $SLURM_ARRAY_TASK_ID; touch made-$SLURM_ARRAY_TASK_ID')
sbatch -Q --array=1-2 -d "aftercorr:$first" -o 'saw-%a' --wrap 'ls made-$SLURM_ARRAY_TASK_ID'
