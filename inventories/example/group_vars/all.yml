---
# Everything here is optional. docs/reference.md lists all variables.

# Whom Ansible logs in as: root, or a user with sudo.
ansible_user: admin

# The name by which nodes reach the server, if it is not the one that Ansible uses.
nodemend_server_address: head.cluster.example.org

# Users who may drain nodes and see all jobs, besides root.
nodemend_operators: [admin]

# On a live cluster, start by only watching. Remove this line once `nodemend nodes` shows nothing that you disagree with.
nodemend_observe: true

# Only root may be able to write this directory, so it lies inside /scratch.
nodemend_scratch_dir: /scratch/nodemend

# These are added to the built-in checks.
nodemend_checks:
  home: {kind: mount, path: /home}
  scratch: {kind: disk, path: /scratch, min_free: 20G}

nodemend_queues:
  batch: {nodes: "node[01-16]", max_time: 7d, default: true}
  gpu: {labels: [gpu], max_time: 2d}

# Reboots and power actions are off until they are named here.
nodemend_repair_policy:
  enable: [reboot]

nodemend_notify:
  mail_to: [hpc-admins@example.org]
  # Keep a webhook's URL in Ansible Vault:
  # webhook: "{{ vault_webhook }}"
