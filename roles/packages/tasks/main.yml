---
- name: Know the platform
  ansible.builtin.import_tasks: facts.yml

# The package modules need seconds to find that there is nothing to do. This needs milliseconds.
- name: Look for {{ packages_wanted | join(', ') }}
  ansible.builtin.command:
    argv: "{{ __packages_query + packages_wanted }}"
  vars:
    __packages_query: >-
      {{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\n'] if ansible_facts.os_family == 'Debian'
         else ['rpm', '--query', '--whatprovides', '--queryformat=installed\n'] }}
  register: __packages_found
  check_mode: false
  changed_when: false
  failed_when: false
  when: packages_wanted | length > 0

- name: Install what is missing
  ansible.builtin.include_tasks: install.yml
  when:
    - packages_wanted | length > 0
    - __packages_found.rc != 0 or __packages_found.stdout_lines | unique != ['installed']
