---
- name: Name the backup
  ansible.builtin.set_fact:
    __nodemend_backup: "{{ __nodemend_server_state }}/backup-{{ now(utc=true, fmt='%Y%m%d-%H%M%S') }}.db"

- name: Back up the database with the release that wrote it
  ansible.builtin.command:
    argv: "{{ __nodemend_as_server + [__nodemend_host.releases.server ~ '/bin/nodemend-server', 'backup', __nodemend_server_config, __nodemend_backup] }}"
  changed_when: true
