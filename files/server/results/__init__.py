"""Inputs and results on their way between users and nodes with no shared file system."""
