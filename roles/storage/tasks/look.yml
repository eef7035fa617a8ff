---
- name: Look at {{ storage_root }}
  ansible.builtin.script:
    cmd: look.sh {{ storage_root }} {{ __storage_marker }}
    executable: /bin/sh
  register: __storage_seen
  timeout: 60
  check_mode: false
  changed_when: false
