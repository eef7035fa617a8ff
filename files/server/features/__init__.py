"""One file per feature. Each may declare routes, `SECTIONS` of the config, and `setup(cluster)`."""
