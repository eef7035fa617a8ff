#!/bin/bash
# Shows: a task on another node has the script's umask and limits.
#SBATCH --nodes=2 --ntasks-per-node=1
umask 027
ulimit -S -n 777
srun bash -c 'echo "$(umask) $(ulimit -n)"'
