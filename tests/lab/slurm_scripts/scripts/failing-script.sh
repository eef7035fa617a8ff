#!/bin/bash
# Shows: the script's status is the job's, and errors may have a file of their own.
#SBATCH --error=errors-%j
echo out
echo err >&2
exit 42
