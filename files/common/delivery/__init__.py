"""Brings a job's results into a user's directory: `look`, make a `plan`, `apply` it. `deliver` joins the three.

All of it runs as the job's user, can be killed at any point and repeated, and may run on several hosts at once.
"""
