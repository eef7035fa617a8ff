---
- name: Do the part of site.yml that provides checkpointing, as if n1 had EL7's kernel
  hosts: all
  gather_facts: false
  vars:
    ansible_pipelining: true
    __nodemend_host:
      kernel: "{{ '3.10.0-1160.el7.x86_64' if inventory_hostname == 'n1' else '6.12.0' }}"
  tasks:
    - name: Provide it
      ansible.builtin.include_tasks: ../../../playbooks/tasks/checkpointing.yml

    - name: Stand in for the agent's role
      ansible.builtin.debug:
        msg: "{{ inventory_hostname }} gets an agent with {{ __nodemend_engine | default('no storage') }}"

    - name: Report
      ansible.builtin.include_tasks: ../../../playbooks/tasks/checkpointing_report.yml
      when: __nodemend_missing is defined
