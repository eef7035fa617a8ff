"""The agent's side of a node that Slurm schedules."""
