---
# Switches the hosts named with --limit off and on, through nodemend_bmc: {address, user, password, ...}.
# A host that answers and is running a job is refused, unless nodemend_force is true.
- name: Power-cycle through the BMC
  hosts: all
  become: true
  gather_facts: false
  vars_files: [vars/repairs.yml]
  vars:
    __nodemend_power: cycled
  tasks:
    - name: Switch off and on
      ansible.builtin.import_tasks: tasks/power.yml
