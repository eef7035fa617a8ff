"""The parts of `nodemend run`."""
