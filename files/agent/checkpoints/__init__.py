"""A node's half of checkpointing: the enclosure that a job runs in, the engines, and the images."""
