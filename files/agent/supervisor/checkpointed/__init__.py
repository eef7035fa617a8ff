"""The supervision of a checkpointed job, which drives the enclosure and the engines below it."""
