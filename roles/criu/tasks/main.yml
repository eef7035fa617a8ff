---
- name: Know the platform
  ansible.builtin.import_role:
    name: nodemend.hpc.packages
    tasks_from: facts.yml

- name: Install from the repositories
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ ([] if criu_package_files else criu_packages) + __criu_tools[ansible_facts.os_family] }}"

- name: Install the site's own packages
  ansible.builtin.include_tasks: files.yml
  when: criu_package_files | length > 0

- name: Prove it
  ansible.builtin.include_tasks: prove.yml
  when: not ansible_check_mode
