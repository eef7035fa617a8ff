---
- name: Stop the daemons, and keep their files for now
  nodemend.hpc.uninstall:
    remove: []
    remove_if_empty: []

- name: Drop the tables
  ansible.builtin.command:
    argv: "{{ __nodemend_server_command + ['erase', '--yes', __nodemend_server_config] }}"
    removes: "{{ __nodemend_server_command | last }}"
  when: inventory_hostname == __nodemend_server
  register: __nodemend_erased
  # A lease may have yet to run out.
  until: __nodemend_erased is succeeded
  retries: 4
  any_errors_fatal: true

- name: Remove the files that the servers share
  ansible.builtin.file:
    path: "{{ __nodemend_shared_dir }}"
    state: absent
  when: inventory_hostname == __nodemend_server
