---
# Removes the daemons, their secrets and the code. The database, the nodes' records and checks.d stay, unless
# -e nodemend_remove_data=true. A host that has jobs is refused, unless -e nodemend_end_jobs=true.
- name: Remove Nodemend
  hosts: nodemend_*
  gather_facts: false
  become: true
  vars:
    ansible_pipelining: "{{ hostvars[inventory_hostname].ansible_pipelining | default(true) }}"
  tasks:
    - name: Remove it from each host
      ansible.builtin.include_role:
        name: nodemend.hpc.common
        tasks_from: uninstall
      vars:
        __nodemend_remove_data: "{{ nodemend_remove_data | default(false) | bool }}"
        __nodemend_end_jobs: "{{ nodemend_end_jobs | default(false) | bool }}"
