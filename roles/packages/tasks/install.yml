---
- name: Tell the including role
  ansible.builtin.set_fact:
    packages_installed: "{{ packages_installed | default([]) + packages_wanted }}"

- name: Install with apt
  ansible.builtin.apt:
    name: "{{ packages_wanted }}"
    install_recommends: false
    cache_valid_time: 86400
  when: ansible_facts.os_family == 'Debian'

- name: Install with dnf
  ansible.builtin.dnf:
    name: "{{ packages_wanted }}"
  when: ansible_facts.os_family != 'Debian' and ansible_facts.distribution_major_version != '7'

# Ansible no longer has a module for the yum of EL7.
- name: Install with yum
  ansible.builtin.command:
    argv: "{{ ['yum', '--assumeyes', '--setopt=skip_missing_names_on_install=0', 'install'] + packages_wanted }}"
  changed_when: true
  when: ansible_facts.os_family != 'Debian' and ansible_facts.distribution_major_version == '7'
