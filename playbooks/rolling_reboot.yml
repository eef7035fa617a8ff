---
# Reboots the compute nodes a few at a time, each once its jobs have ended or moved. It stops at the first node that
# does not come back healthy, which stays drained. A node that an operator had drained keeps that drain.
#   nodemend_batch (1, or a share such as 10%), nodemend_migrate (true), nodemend_drain_timeout (7d)
- name: Reboot the nodes in turn
  hosts: nodemend_compute
  serial: "{{ nodemend_batch | default(1) }}"
  max_fail_percentage: 0
  become: true
  gather_facts: false
  vars:
    __nodemend_login_host: "{{ groups.nodemend_login | default([]) | first | default('localhost') }}"
  module_defaults:
    nodemend.hpc.node:
      name: "{{ inventory_hostname }}"
      reason: rolling reboot
      config: "{{ hostvars[__nodemend_login_host].nodemend_client_config | default(omit) }}"
  tasks:
    - name: Drain the node and wait for its jobs
      nodemend.hpc.node:
        state: drained
        migrate: "{{ nodemend_migrate | default(true) }}"
        wait_for: idle
        wait_timeout: "{{ nodemend_drain_timeout | default('7d') }}"
      delegate_to: "{{ __nodemend_login_host }}"
      become: "{{ __nodemend_login_host != 'localhost' }}"

    - name: Reboot and wait for the host
      ansible.builtin.import_tasks: tasks/reboot.yml

    - name: Wait for its checks and its test job
      nodemend.hpc.node:
        wait_for: healthy
        wait_timeout: "{{ nodemend_reboot_timeout | default(900) }}"
      delegate_to: "{{ __nodemend_login_host }}"
      become: "{{ __nodemend_login_host != 'localhost' }}"

    - name: Return it to service
      nodemend.hpc.node:
        state: resumed
      delegate_to: "{{ __nodemend_login_host }}"
      become: "{{ __nodemend_login_host != 'localhost' }}"
