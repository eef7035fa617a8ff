#!/bin/bash
# Shows: scancel ends a job that this one submitted.
#SBATCH --ntasks=1
later=$(sbatch --parsable --begin=tomorrow --wrap 'touch ran')
scancel "$later"
echo "status $?"
