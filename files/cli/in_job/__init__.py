"""The commands of Slurm's that a job's script may call. They are part of each job's kit, and on no other PATH."""
