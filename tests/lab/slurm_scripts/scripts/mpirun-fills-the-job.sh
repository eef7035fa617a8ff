#!/bin/bash
# Shows: mpirun with no count starts the job's tasks, with the script's directory and functions.
#SBATCH --nodes=2 --ntasks-per-node=2
mkdir below; cd below
tell() { echo $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK > rank-$OMPI_COMM_WORLD_RANK; }
export -f tell
mpirun bash -c tell
