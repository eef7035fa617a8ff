#!/bin/bash
# Shows: srun reads the input that a loop around it was given, unless it has another.
#SBATCH --ntasks=1
seq 3 > list
while read -r line; do srun sh -c "sleep 1; echo greedy $line"; done < list
while read -r line; do srun echo "modest $line" < /dev/null; done < list
read -r line || echo "the script has no input"
