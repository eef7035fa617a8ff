#!/bin/bash
# Shows: mpirun with no count starts the job's tasks, in the script's directory.
#SBATCH --nodes=2 --ntasks-per-node=2
mkdir below; cd below
mpirun sh -c 'echo $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK > rank-$OMPI_COMM_WORLD_RANK'
