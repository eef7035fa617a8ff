---
- name: Move to PostgreSQL, and add the standby and the nodes
  ansible.builtin.import_playbook: nodemend.hpc.site
