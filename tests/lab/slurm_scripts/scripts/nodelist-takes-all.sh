#!/bin/bash
# Shows: a job gets every node that --nodelist names.
#SBATCH --nodelist=n[1-2]
echo "$SLURM_JOB_NUM_NODES"
