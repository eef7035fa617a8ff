#!/bin/bash
# Shows: each rank runs the program that its line names.
#SBATCH --nodes=1 --ntasks=4
printf '# ranks and programs\n0 echo first\n2-3 echo task %%t offset %%o\n* echo other\n' > programs
srun --label --multi-prog programs | sort
