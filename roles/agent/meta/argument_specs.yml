---
argument_specs:
  main:
    short_description: Run the agent
    description:
      - For the hosts in groups nodemend_compute, nodemend_login and nodemend_storage. The groups give the agent its duties.
      - It restarts the agent when its config or release has changed. Jobs keep running.
    options:
      nodemend_checks:
        description: Checks by name, added to the built-in ones. The value false turns one off.
        type: dict
        default: {}
      nodemend_sweep_interval:
        description: How often the checks run, such as 10s.
        type: str
      nodemend_observe:
        description: Report what would be gated, killed or repaired, and do none of it.
        type: bool
        default: false
      nodemend_record_baseline:
        description: Count the hardware anew, after a node was rebuilt. Give it with -e, for one run.
        type: bool
        default: false
      nodemend_scheduler:
        description: Who gives this node its jobs.
        type: str
        choices: [builtin, slurm]
        default: builtin
      nodemend_slots:
        description: How many cores the node offers. By default all.
        type: int
      nodemend_memory:
        description: How much memory the node offers, such as 120G.
        type: str
      nodemend_gpus:
        description: How many GPUs the node offers.
        type: int
      nodemend_labels:
        description: Words by which jobs and queues choose this node.
        type: list
        elements: str
        default: []
      nodemend_address:
        description: The address at which other nodes and the repair runner reach this one.
        type: str
      nodemend_prepare_node:
        description: A program on the node that runs as root before each job.
        type: path
      nodemend_close_node:
        description: A program on the node that runs as root after each job.
        type: path
      nodemend_checkpoints:
        description: The checkpoints section of the agent's config.
        type: dict
        default: {}
      nodemend_operators_group:
        description: The Unix group on login hosts whose members are operators. Root always is one.
        type: str
        default: nodemend
      nodemend_operators:
        description: Users to add to that group.
        type: list
        elements: str
        default: []
      nodemend_enrols:
        description: Make this host an image for cloud machines. It gets no credential, and its agent waits for nodemend enrol.
        type: bool
        default: false
      nodemend_image_of:
        description: Make this host the image from which the stateless nodes in this group of the inventory boot.
        type: str
        default: ""
      nodemend_ssh_host_keys:
        description: Public SSH keys by which the runner knows the node besides its own, such as those of stateless nodes.
        type: list
        elements: str
        default: []
      nodemend_shared_storage:
        description: Whether the node sees the users' directories. On unless nodemend_enrols.
        type: bool
      nodemend_repair_access:
        description: Let the repair runner in by SSH. Turn it off for a node that the server cannot reach. On unless nodemend_enrols.
        type: bool
      nodemend_repair_user:
        description: >-
          Whom the runner logs in as. By default root if Ansible logs in as root, else nodemend-repair, which the role creates
          and lets use sudo. Any other user must exist and be able to use sudo without a password.
        type: str
      nodemend_repair_vars:
        description: More variables for the repair playbooks that run against this node.
        type: dict
        default: {}
      nodemend_agent_settings:
        description: Any other keys of the agent's config. They are merged in last.
        type: dict
        default: {}
