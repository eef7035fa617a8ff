---
- name: Find the backups that earlier upgrades took
  ansible.builtin.find:
    paths: ["{{ __nodemend_server_state }}"]
    patterns: ['backup-\d{8}-\d{6}\.db$']
    excludes: ["{{ __nodemend_backup | basename }}"]
    use_regex: true
  register: __nodemend_earlier_backups

- name: Remove all but the newest
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ (__nodemend_earlier_backups.files | map(attribute='path') | sort(reverse=true))[nodemend_backups_kept | int - 1 :] }}"
