"""The log of things that happened once."""
