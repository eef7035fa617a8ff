---
- name: Install the packages
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ blcr_packages }}"

- name: Tell later roles where BLCR is
  ansible.builtin.set_fact:
    blcr_installed_prefix: /usr
    __blcr_replaced: "{{ blcr_packages[0] in packages_installed | default([]) }}"
