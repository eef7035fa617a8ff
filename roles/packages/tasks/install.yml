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

# Ansible's module needs the system's own Python, which on EL8 is too old for it, and it has none for EL7's yum.
- name: Install with dnf or yum
  ansible.builtin.command:
    argv: "{{ [__packages_installer, '--assumeyes', 'install', packages_wanted] | flatten }}"
  vars:
    __packages_installer: >-
      {{ ['yum', '--setopt=skip_missing_names_on_install=0'] if ansible_facts.distribution_major_version == '7'
         else ['dnf', '--setopt=strict=1'] }}
  changed_when: true
  when: ansible_facts.os_family != 'Debian' and not ansible_check_mode

- name: Report what a real run would install
  ansible.builtin.debug:
    msg: "{{ packages_wanted | join(', ') }} would be installed"
  changed_when: true
  when: ansible_facts.os_family != 'Debian' and ansible_check_mode
