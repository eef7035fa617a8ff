"""Jobs, from their submission through the queue and their attempts to their end."""
