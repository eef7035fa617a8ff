---
galaxy_info:
  author: Nodemend
  description: Hooks the agent into an existing Slurm installation
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
