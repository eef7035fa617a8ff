---
- name: Look again
  ansible.builtin.import_tasks: look.yml

- name: Say what is wrong with the storage
  ansible.builtin.fail:
    msg: >-
      {{ 'root cannot write to %s; export it to compute nodes with rw,no_root_squash' % storage_root if __storage.marked
         else '%s is not the job storage of %s; mount that here, at the same path' % (storage_root, storage_server) }}
  when: not __storage_proven
