#!/bin/bash
# Shows: a job that cancels itself gets no further.
#SBATCH --ntasks=1
echo before
scancel "$SLURM_JOB_ID"
exec sleep 60
