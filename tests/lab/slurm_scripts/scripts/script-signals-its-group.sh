#!/bin/bash
# Shows: kill 0 reaches the script's own processes, and the job goes on.
#SBATCH --nodes=2 --ntasks-per-node=1
sleep 60 &
sleep 1
trap 'echo heard' TERM
kill 0
wait $!
srun echo still here
