#!/bin/bash
# Shows: --nodelist, --exclude and --relative choose a step's node.
#SBATCH --nodes=2 --ntasks-per-node=1
names=($(scontrol show hostnames))
for option in "--nodelist=${names[1]}" "--exclude=${names[0]}" --relative=1; do
    [ "$(srun -N 1 -n 1 "$option" printenv SLURMD_NODENAME)" = "${names[1]}" ] && echo second
done
