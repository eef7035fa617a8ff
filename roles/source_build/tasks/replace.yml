---
- name: Report what a real run would do
  ansible.builtin.debug:
    msg: >-
      {{ source_build_name }} would be {{ 'copied' if __source_build_result is file else 'built and copied' }}
      to {{ source_build_directories | join(' and ') }}
  changed_when: true
  when: ansible_check_mode

- name: Build on the first of the like hosts
  ansible.builtin.include_tasks: build.yml
  when:
    - not ansible_check_mode
    - __source_build_result is not file
    - inventory_hostname == ansible_play_batch | map('extract', hostvars)
      | selectattr('__source_build_needs', 'defined') | selectattr('__source_build_needs', 'eq', __source_build_recipe)
      | map(attribute='inventory_hostname') | first

- name: Install the build
  ansible.builtin.include_tasks: install.yml
  when: not ansible_check_mode
