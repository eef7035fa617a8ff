"""The server's half of checkpointing: it leads the nodes through each step, and keeps the record of what exists."""
