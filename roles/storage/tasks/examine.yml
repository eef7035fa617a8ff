---
- name: Examine {{ __storage_source }}
  ansible.builtin.script:
    cmd: examine.sh {{ __storage_source | quote }} {{ __storage_label }} {{ 'device' if storage_device else 'image' }}
    executable: /bin/sh
  register: __storage_examined
  check_mode: false
  changed_when: false
  failed_when: false

- name: Refuse what holds data
  ansible.builtin.fail:
    msg: "{{ __storage_examined.stdout | trim }}"
  when: __storage_examined.rc != 0
