---
# Removes what ended jobs left: processes, their shared memory, and their scratch directories.
- name: Clean a node
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  tasks:
    - name: Remove what ended jobs left
      ansible.builtin.import_tasks: tasks/clean.yml
