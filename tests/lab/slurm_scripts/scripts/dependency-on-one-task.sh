#!/bin/bash
# Shows: afterok on one task of an array does not mind that another fails.
#SBATCH --ntasks=1
array=$(sbatch --parsable --array=1-2 -o none --wrap '[ $SLURM_ARRAY_TASK_ID = 1 ] && sleep 2 && touch made')
sbatch -Q -d "afterok:${array}_1" -o saw --wrap 'ls made'
