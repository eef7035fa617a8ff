#!/bin/bash
# Shows: a script finds its own path and its limit.
#SBATCH --time=1:30 --job-name=shown
scontrol show job "$SLURM_JOB_ID" | grep -oE '\b(JobName|JobState|TimeLimit|NumNodes|Command|WorkDir)=\S+'
