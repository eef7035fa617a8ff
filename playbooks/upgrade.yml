---
# Backs up the database, then moves the server and after it every host to the controller's release. Jobs keep running.
- name: Upgrade the cluster
  ansible.builtin.import_playbook: site.yml
  vars:
    __nodemend_upgrade: true
