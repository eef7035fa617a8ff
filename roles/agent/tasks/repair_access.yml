---
- name: Open a way in by SSH
  ansible.builtin.include_tasks: repair_user.yml
  when: __nodemend_systemd

- name: Describe the node for the runner
  ansible.builtin.set_fact:
    __nodemend_runner_files:
      - path: "{{ __nodemend_runner_dir }}/inventory/{{ inventory_hostname }}.yml"
        secret: "{{ {'all': {'hosts': {inventory_hostname: __nodemend_vars_for_repairs}, 'children': __nodemend_memberships}} | nodemend.hpc.inert_yaml }}"
        mode: "0640"
        group: "{{ __nodemend_runner_user }}"
      - path: "{{ __nodemend_runner_dir }}/known_hosts/{{ inventory_hostname }}"
        content: "{{ (__nodemend_host.ssh_host_keys + nodemend_ssh_host_keys) | map('regex_replace', '(.+)', 'node \\1\n') | join }}"
        mode: "0644"
  vars:
    __nodemend_memberships: "{{ dict(group_names | product([{'hosts': {inventory_hostname: none}}])) }}"
  no_log: true

- name: Describe the nodes that boot from this image
  ansible.builtin.include_tasks: stateless_repairs.yml
  when: __nodemend_stateless | length > 0

- name: Give the runner its inventory  # noqa: run-once[task]
  nodemend.hpc.file_set:
    files: "{{ ansible_play_batch | map('extract', hostvars) | map(attribute='__nodemend_runner_files') | flatten }}"
  delegate_to: "{{ item }}"
  loop: "{{ __nodemend_servers }}"
  run_once: true
  ignore_unreachable: true

- name: Prove that the runner gets in
  ansible.builtin.command:
    argv: "{{ ['runuser', '-u', 'nodemend-runner', '--', 'ssh', '-oConnectTimeout=10'] + __nodemend_ssh_options + __nodemend_login }}"
  vars:
    __nodemend_login:
      - -p{{ __nodemend_way_in_by_ssh.ansible_port }}
      - -l{{ nodemend_repair_user }}
      - "{{ __nodemend_ssh_address }}"
      - "{{ 'true' if nodemend_repair_user == 'root' else 'sudo -n true' }}"
  delegate_to: "{{ item }}"
  loop: "{{ __nodemend_servers }}"
  ignore_unreachable: true
  changed_when: false
  when: __nodemend_systemd
