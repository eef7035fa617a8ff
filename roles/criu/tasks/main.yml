---
- name: Know the platform
  ansible.builtin.import_role:
    name: nodemend.hpc.packages
    tasks_from: facts.yml

- name: See which CRIU the host has or is offered
  ansible.builtin.script:
    cmd: offer.sh {{ __criu_prefix }}
    executable: /bin/sh
  register: __criu_offer
  check_mode: false
  changed_when: false
  when: not (criu_package_files or criu_from_source | bool) and criu_packages == ['criu']

- name: Install from the repositories
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ __criu_platform.tools + {'source': __criu_platform.libraries, 'packages': criu_packages}[__criu_way] | default([]) }}"

- name: Install from {{ __criu_way }}
  ansible.builtin.include_tasks: "{{ __criu_way }}.yml"
  when: __criu_way in ['files', 'source']

- name: Prove it
  ansible.builtin.include_tasks: prove.yml
  when: not ansible_check_mode
