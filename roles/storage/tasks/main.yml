---
- name: Check the settings
  ansible.builtin.import_tasks: preflight.yml

- name: Look
  ansible.builtin.import_tasks: look.yml

- name: Provide the storage
  ansible.builtin.include_tasks: server.yml
  when: __storage_is_server and (__storage_own_volume or not __storage.marked)

- name: Export it
  ansible.builtin.include_tasks: export.yml
  when: __storage_is_server and storage_share == 'nfs'

- name: Mount it
  ansible.builtin.include_tasks: client.yml
  when: not __storage_is_server and storage_share == 'nfs'

- name: Prove it
  ansible.builtin.include_tasks: prove.yml
  when: not __storage_proven and not ansible_check_mode

- name: Prove the site's directory for images
  ansible.builtin.include_tasks: checkpoint_dir.yml
  when: storage_checkpoint_dir | length > 0 and (__storage_is_server or 'nodemend_compute' in group_names)
