#!/bin/bash
# Shows: a step has a directory and variables of its own.
#SBATCH --ntasks=1
mkdir sub
srun --chdir=sub --export=ALL,COLOUR=red --job-name=inner bash -c 'pwd -P; echo "$COLOUR $SLURM_JOB_NAME"'
