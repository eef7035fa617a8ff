#!/bin/bash
# Shows: bytes pass through srun unchanged, in both directions.
#SBATCH --nodes=2 --ntasks-per-node=1
seq 400000 | gzip -n > sent
srun -N1 -n1 --relative=1 cat < sent | cmp - sent && echo same
srun md5sum < sent | uniq -c
printf 'no end of line' | srun -N1 -n1 cat; echo "|"
echo "$(srun echo word)" | wc -w
rm sent
