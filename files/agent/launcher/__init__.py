"""Lets a plain `mpirun` or `srun` use a job's nodes, with no host file and no SSH keys."""
