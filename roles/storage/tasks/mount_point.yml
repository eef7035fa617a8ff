---
- name: Refuse to hide what is at {{ storage_root }}
  ansible.builtin.fail:
    msg: >-
      {{ storage_root }} {{ 'is a mount that this role did not make' if __storage.mounted else 'holds files' }}, which
      job storage would hide; {{ __storage_advice }}, or choose another storage_root
  when: (not __storage.what) if __storage.mounted else (not __storage.empty)

- name: Refuse to swap the storage under running jobs
  ansible.builtin.fail:
    msg: >-
      {{ storage_root }} is mounted from {{ __storage.what }}, and the settings now name {{ __storage_source }};
      drain the cluster and unmount it first
  when: __storage.mounted and __storage.what != __storage_what
