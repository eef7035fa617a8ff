---
argument_specs:
  main:
    short_description: Run the server and the repair runner
    description:
      - For the hosts in group nodemend_server. Each daemon has a user and a systemd unit of its own.
    options:
      nodemend_queues:
        description: Queues by name, each with any of nodes, labels, max_time, default, priority and users.
        type: dict
        default: {}
      nodemend_repair_policy:
        description: Which playbooks repair which fault, and within what limits. Empty means the stock policy.
        type: dict
        default: {}
      nodemend_repair_playbooks_dir:
        description: A directory on the controller with the site's own repair playbooks.
        type: path
        default: ""
      nodemend_notify:
        description: Where notifications go.
        type: dict
        default: {}
      nodemend_backups_kept:
        description: How many of the database backups that upgrades take stay on the server. With 0, all do.
        type: int
        default: 5
      nodemend_server_settings:
        description: Any other keys of the server's config, such as heartbeat. They are merged in last.
        type: dict
        default: {}
