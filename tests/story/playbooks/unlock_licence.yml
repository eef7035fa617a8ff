---
- name: Unlock the licence daemon
  hosts: all
  gather_facts: false
  tasks:
    - name: Remove the stale lock
      ansible.builtin.file:
        path: "{{ nodemend_config_dir }}/licence.lock"
        state: absent
