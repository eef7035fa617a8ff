---
# Reboots the hosts named with --limit. A host that is running a job is refused, unless nodemend_force is true.
- name: Reboot
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  tasks:
    - name: Require that the hosts were chosen
      ansible.builtin.import_tasks: tasks/require_limit.yml

    - name: Spare running jobs
      ansible.builtin.import_tasks: tasks/require_idle.yml
      when: not nodemend_force | default(false) | bool

    - name: Reboot and wait for the host
      ansible.builtin.import_tasks: tasks/reboot.yml
