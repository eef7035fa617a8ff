#!/usr/bin/env python3
# Shows: a script in another language has its lines read, up to its first statement.
#SBATCH --job-name=snake --output=%x.out --error=%x.err
##SBATCH --nodes=3
#SBATCH --ntasks=2  # a remark
import os, subprocess, sys
#SBATCH --ntasks=3
print(os.environ["SLURM_NTASKS"], os.environ["SLURM_JOB_NUM_NODES"] in "12", file=sys.stderr)
print(subprocess.run(["srun", "echo", "task"], capture_output=True, text=True).stdout.split())
