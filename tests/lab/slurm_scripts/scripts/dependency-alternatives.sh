#!/bin/bash
# Shows: one of two conditions is enough, though the other can never be met.
#SBATCH --ntasks=1
bad=$(sbatch --parsable -o none --wrap 'exit 1')
good=$(sbatch --parsable -o none --wrap 'sleep 2; touch made')
sbatch -Q -d "afterok:$bad?afterok:$good" -o saw --wrap 'ls made'
