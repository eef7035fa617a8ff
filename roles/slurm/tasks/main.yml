---
- name: Ask Slurm how it is set up
  ansible.builtin.import_tasks: observe.yml

- name: Refuse a host that cannot reach Slurm
  ansible.builtin.fail:
    msg: >-
      {{ slurm_bin_dir }}/scontrol cannot reach Slurm ({{ __slurm_config.stderr or __slurm_config.msg }}).
      Install and start Slurm first, or set slurm_bin_dir or slurm_conf.
  when:
    - __slurm_is_node or (slurm_edit_conf | bool and __slurm_conf.stat.exists)
    - __slurm_config.rc != 0

- name: Refuse a Slurm that is too old
  ansible.builtin.fail:
    msg: Slurm {{ __slurm_version }} is not supported; Nodemend needs 20.11 or later.
  when: __slurm_config is not skipped and __slurm_version is version('20.11', '<')

- name: Install the hooks
  ansible.builtin.include_tasks: node.yml
  when: __slurm_is_node

- name: Prepare to answer the server's questions about jobs
  ansible.builtin.include_tasks: witness.yml
  when: group_names | intersect(['nodemend_login', 'nodemend_storage']) | length > 0

- name: Add the hooks to slurm.conf
  ansible.builtin.include_tasks: conf.yml
  when: slurm_edit_conf | bool and __slurm_conf.stat.exists and not __slurm_observing
