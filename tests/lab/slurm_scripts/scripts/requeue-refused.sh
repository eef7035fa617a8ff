#!/bin/bash
# Shows: scontrol requeue fails in a job with --no-requeue.
#SBATCH --no-requeue
scontrol requeue "$SLURM_JOB_ID" 2> /dev/null
echo "status $?"
