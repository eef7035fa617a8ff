---
- name: Plan {{ source_build_name }}
  ansible.builtin.import_tasks: plan.yml

- name: Build and install {{ source_build_name }}
  ansible.builtin.include_tasks: replace.yml
  when: __source_build_needs | length > 0
