---
argument_specs:
  main:
    short_description: Hook the agent into an existing Slurm installation
    description:
      - Installs a prolog and an epilog, and tells the agent how to reach Slurm. Slurm must be running already.
      - On login hosts and the file server it tells the agent how to ask Slurm whose job a node runs.
      - The site's own prolog and epilog stay. Where Slurm runs a directory of them, the hooks are linked into it.
    options:
      slurm_edit_conf:
        description:
          - Whether to add the hooks to slurm.conf, keeping a backup, and have Slurm read it again.
          - Set it for every host that has a copy of the file, the controller included.
        type: bool
        default: false
      slurm_conf:
        description: Slurm's configuration file. Hosts of a configless cluster need not have it.
        type: path
        default: /etc/slurm/slurm.conf
      slurm_bin_dir:
        description: The directory of C(scontrol), C(sinfo) and C(squeue).
        type: path
        default: /usr/bin
      slurm_node_name:
        description: This host's NodeName. By default Slurm is asked.
        type: str
        default: ""
