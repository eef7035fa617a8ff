"""The `nodemend` command."""
