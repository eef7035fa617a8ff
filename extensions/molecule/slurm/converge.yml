---
- name: Provision the lab beside Slurm
  ansible.builtin.import_playbook: nodemend.hpc.site
