---
- name: Stop the servers
  ansible.builtin.command:
    argv: [systemctl, stop, nodemend-server.service]
    removes: /etc/systemd/system/nodemend-server.service
  when: __nodemend_systemd

- name: Drop the tables
  ansible.builtin.command:
    argv: "{{ __nodemend_server_command + ['erase', '--yes', __nodemend_server_config] }}"
    removes: "{{ __nodemend_server_command | last }}"
  when: inventory_hostname == __nodemend_server
  any_errors_fatal: true

- name: Remove the files that the servers share
  ansible.builtin.file:
    path: "{{ __nodemend_shared_dir }}"
    state: absent
  when: inventory_hostname == __nodemend_server and nodemend_shared_dir != ''
