#!/bin/bash
# Shows: only the named variables go with the job.
#SBATCH --export=COLOUR=red,SIZE=3
echo "$COLOUR $SIZE ${SUBMITTED_AT-unset}"
