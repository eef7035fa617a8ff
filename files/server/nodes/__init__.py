"""The hosts that run an agent: their records, their signs of life, and their conversation with the server."""
