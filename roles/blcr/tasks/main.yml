---
- name: Check the host
  ansible.builtin.import_tasks: preflight.yml

- name: Install BLCR
  ansible.builtin.include_tasks: "{{ 'packages.yml' if blcr_packages else 'source.yml' }}"

- name: Remove what breaks a restart
  ansible.builtin.import_tasks: obstacles.yml

- name: Load the modules
  ansible.builtin.import_tasks: load.yml

- name: Prove it
  ansible.builtin.include_tasks: prove.yml
  when: not ansible_check_mode
