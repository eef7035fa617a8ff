---
# Provisions the hosts in groups nodemend_server, nodemend_compute, nodemend_login and nodemend_storage.
- name: Refuse an inventory that has no cluster
  # Ansible would skip the play below and report success. With a cluster, this one has no host.
  hosts: "{{ '!all' if groups | select('match', 'nodemend_') | map('extract', groups) | select | list else 'all:localhost' }}"
  gather_facts: false
  tasks:
    - name: Say what the inventory lacks  # noqa: run-once[task]
      ansible.builtin.fail:
        msg: >-
          the inventory has no host in any nodemend_* group; give one with -i that has
          nodemend_server, nodemend_login and nodemend_compute
      run_once: true

- name: Provision the cluster
  # One play, because Ansible gives up on later plays once all hosts of one have failed.
  hosts: nodemend_*
  gather_facts: false
  become: true
  vars:
    ansible_pipelining: "{{ hostvars[inventory_hostname].ansible_pipelining | default(true) }}"
  roles:
    - nodemend.hpc.common
  tasks:
    - name: Provision the server
      ansible.builtin.include_role:
        name: nodemend.hpc.server
      when: __nodemend_is_server

    - name: Keep the other hosts from getting ahead of the server
      ansible.builtin.fail:
        msg: "{{ item }} could not be provisioned, so the daemons here are left as they are"
      loop: "{{ __nodemend_servers }}"
      when:
        - hostvars[item].__nodemend_preflight is defined
        - hostvars[item].__nodemend_preflight is reachable
        - hostvars[item].__nodemend_server_run.restarted is undefined

    - name: Provide job storage and checkpointing
      ansible.builtin.include_tasks: tasks/checkpointing.yml
      when: __nodemend_systemd

    - name: Hook into Slurm
      ansible.builtin.include_role:
        name: nodemend.hpc.slurm
      when: __nodemend_hooks_slurm or __nodemend_duties | reject('eq', 'compute') | list | length > 0

    - name: Provision the agents
      ansible.builtin.include_role:
        name: nodemend.hpc.agent
      when: __nodemend_duties | length > 0

    - name: Provision the command
      ansible.builtin.include_role:
        name: nodemend.hpc.client

    - name: Report what is missing
      ansible.builtin.include_tasks: tasks/checkpointing_report.yml
      when: __nodemend_missing is defined
