"""Slurm's language, for the scripts that run on our queue. Jobs get a copy, so it needs the standard library alone."""
