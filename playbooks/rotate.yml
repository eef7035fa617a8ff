---
# Replaces the server's key and certificate, the runner's SSH key and every daemon's credential. Jobs keep running.
# With -e nodemend_new_authority=true it replaces the certificate authority too.
- name: Rotate the cluster's secrets
  ansible.builtin.import_playbook: site.yml
  vars:
    __nodemend_rotate: true
