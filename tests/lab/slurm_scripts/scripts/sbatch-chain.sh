#!/bin/bash
# Shows: a script that submits itself as its last act sees the files of the run before.
#SBATCH --job-name=chain
#SBATCH --output=none
echo "link ${1:-1}" >> links
[ "${1:-1}" = 3 ] || sbatch --dependency="afterok:$SLURM_JOB_ID" "$0" $((${1:-1} + 1)) >> answers
