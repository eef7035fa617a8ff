---
- name: Apply one role
  hosts: all
  gather_facts: false
  vars:
    ansible_pipelining: true
  tasks:
    - name: Apply {{ role }}
      ansible.builtin.include_role:
        name: nodemend.hpc.{{ role }}
