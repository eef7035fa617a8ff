---
- name: Require that the hosts were chosen
  ansible.builtin.import_tasks: require_limit.yml

- name: Require a BMC
  ansible.builtin.assert:
    that: nodemend_bmc.address is defined
    fail_msg: "{{ inventory_hostname }} has no BMC. Set nodemend_bmc: {address: ..., user: ..., password: ...} for it."
    quiet: true

- name: Make sure that it is the node which is dead, and not just its agent
  when: __nodemend_silent
  block:
    # Its greeting is enough. A login can fail for many reasons on a node whose jobs are well.
    - name: Listen for the node's SSH server
      ansible.builtin.wait_for:
        host: "{{ hostvars[inventory_hostname].ansible_host | default(inventory_hostname) }}"
        port: "{{ hostvars[inventory_hostname].ansible_port | default(22) }}"
        search_regex: SSH-
        timeout: 6
      delegate_to: localhost
      become: false
      register: __nodemend_greeting
      failed_when: false

    - name: Try to log in, in case the way to it leads through a jump host
      ansible.builtin.raw: "true"
      become: false
      check_mode: false
      changed_when: false
      ignore_unreachable: true
      # A connection that Ansible kept open from an earlier repair would wait for ever.
      timeout: 8
      ignore_errors: true
      register: __nodemend_login_try
      vars:
        ansible_ssh_timeout: 5
      when: __nodemend_greeting.state is not defined

    - name: Require that the node does not answer
      ansible.builtin.assert:
        that: __nodemend_login_try is unreachable or __nodemend_login_try is timedout
        fail_msg: The node answers on SSH, so only its agent is silent. Its power is left alone.
        quiet: true

- name: Spare running jobs
  ansible.builtin.include_tasks: require_idle.yml
  vars:
    __nodemend_may_be_dead: true
  when: not (__nodemend_silent or nodemend_force | default(false) | bool)

- name: Switch the power through the BMC
  nodemend.hpc.ipmi_power:
    address: "{{ nodemend_bmc.address }}"
    port: "{{ nodemend_bmc.port | default(omit) }}"
    user: "{{ nodemend_bmc.user | default(omit) }}"
    password: "{{ nodemend_bmc.password | default(omit) }}"
    fingerprint: "{{ nodemend_bmc.fingerprint | default(omit) }}"
    ca_file: "{{ nodemend_bmc.ca_file | default(omit) }}"
    state: "{{ __nodemend_power }}"
  delegate_to: localhost
  become: false
