#!/bin/bash
# Shows: block, cyclic and plane place the ranks as they say.
#SBATCH --nodes=2 --ntasks=8
for kind in block cyclic plane=2; do
    srun --label --distribution=$kind bash -c 'echo "$SLURM_NODEID.$SLURM_LOCALID"' | sort | xargs
done
