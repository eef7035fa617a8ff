---
# Switches the hosts named with --limit off through nodemend_bmc, and reads back that they are off.
# When the runner plays it, that lets their jobs start elsewhere. By hand, follow it with `nodemend fence`.
- name: Power off through the BMC
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  vars:
    __nodemend_power: "off"
  tasks:
    - name: Switch off
      ansible.builtin.import_tasks: tasks/power.yml
