"""One file per service of the agent. Each has `start(agent)`, and may declare `SECTIONS` of the config."""
