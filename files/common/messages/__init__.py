"""What the daemons say to each other. Messages that modules also use are in `module_utils.messages`."""
