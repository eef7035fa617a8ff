---
- name: Remove the daemons and their files
  module_defaults:
    nodemend.hpc.uninstall:
      install_dir: "{{ nodemend_install_dir }}"
      state_dir: "{{ nodemend_state_dir }}"
      single_user: "{{ nodemend_single_user }}"
      end_jobs: "{{ __nodemend_end_jobs }}"
      remove: "{{ __nodemend_program_paths + (__nodemend_data_paths if __nodemend_remove_data else []) }}"
      remove_if_empty:
        - "{{ nodemend_socket | dirname }}"
        - "{{ nodemend_install_dir }}"
        - "{{ nodemend_scratch_dir }}"
        - "{{ nodemend_state_dir }}"
        - "{{ nodemend_config_dir }}/checks.d"
        - "{{ nodemend_config_dir }}"
  block:
    - name: See whether the host can go
      nodemend.hpc.uninstall:
      check_mode: true
      changed_when: false
      register: __nodemend_can_go

    - name: Keep the server for the hosts that stay
      ansible.builtin.fail:
        msg: "{{ __nodemend_staying | join(', ') }} cannot be removed yet, so the server stays too"
      vars:
        __nodemend_staying: >-
          {{ ansible_play_hosts_all | map('extract', hostvars)
             | selectattr('__nodemend_can_go', 'defined') | selectattr('__nodemend_can_go', 'failed')
             | map(attribute='inventory_hostname') }}
      when: __nodemend_is_server and __nodemend_staying | length > 0

    - name: Unhook from Slurm
      ansible.builtin.include_role:
        name: nodemend.hpc.slurm
        tasks_from: uninstall
      when: __nodemend_hooks_slurm

    - name: Delete the cluster from PostgreSQL
      ansible.builtin.include_tasks: erase_database.yml
      when: __nodemend_is_server and __nodemend_remove_data and nodemend_database != '' and __nodemend_servers is subset(ansible_play_batch)

    - name: Stop the daemons and remove their files
      nodemend.hpc.uninstall:

- name: Have a server that stays forget the hosts  # noqa: run-once[task]
  when: __nodemend_servers is not subset(ansible_play_batch)
  delegate_to: "{{ __nodemend_servers | reject('in', ansible_play_batch) | first | default(__nodemend_server) }}"
  run_once: true
  block:
    - name: Revoke their credentials
      ansible.builtin.command:
        argv: "{{ __nodemend_server_command + ['revoke', __nodemend_server_config] + ansible_play_batch + __nodemend_runners }}"
        removes: "{{ __nodemend_server_command | last }}"
      vars:
        __nodemend_runners: "{{ __nodemend_servers | intersect(ansible_play_batch) | map('regex_replace', '^', '@runner.') }}"
      register: __nodemend_revoked
      changed_when: __nodemend_revoked.stdout is search('\["')

    - name: Take them out of the runner's inventory
      ansible.builtin.file:
        path: "{{ __nodemend_server_config_dir }}/runner/{{ item.0 % item.1 }}"
        state: absent
      loop: "{{ ['inventory/%s.yml', 'known_hosts/%s'] | product(ansible_play_batch) }}"

- name: Remove the accounts
  when: __nodemend_systemd
  block:
    - name: Take back the runner's key
      ansible.builtin.lineinfile:
        path: "~{{ nodemend_repair_user | default('root') }}/.ssh/authorized_keys"
        regexp: " nodemend-runner$"
        state: absent

    - name: Remove the users that own nothing any more
      ansible.builtin.user:
        name: "nodemend-{{ item }}"
        state: absent
      loop: "{{ ['test', 'repair'] + (['server', 'runner'] if __nodemend_is_server and __nodemend_remove_data else []) }}"

- name: Remove the authority from the controller
  nodemend.hpc.authority:
    directory: "{{ nodemend_authority_dir }}"
    state: absent
  when: __nodemend_is_server and __nodemend_remove_data and __nodemend_servers is subset(ansible_play_batch)
