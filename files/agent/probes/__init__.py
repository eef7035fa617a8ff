"""Test jobs, as a node runs them: when, how, and what a result means."""
