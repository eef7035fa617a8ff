---
- name: Check that the tarball has a checksum
  ansible.builtin.assert:
    that: __source_build_sum is match('[0-9a-f]{64}$')
    fail_msg: "{{ source_build_name }} needs the SHA-256 of {{ source_build_tarball }}: the 64 digits that sha256sum prints"
    quiet: true

- name: Read the patches
  ansible.builtin.stat:
    path: "{{ item }}"
    follow: true
    checksum_algorithm: sha256
  loop: "{{ source_build_patches }}"
  register: __source_build_patches
  delegate_to: localhost
  become: false

- name: Check that the patches are there
  ansible.builtin.fail:
    msg: "{{ item.item }} is not a readable file on the controller, or is empty"
  loop: "{{ __source_build_patches.results }}"
  loop_control:
    label: "{{ item.item }}"
  when: item.stat.checksum is undefined or item.stat.size == 0

- name: Work out the recipe
  ansible.builtin.set_fact:
    __source_build_recipe: >-
      {{ ([source_build_name, __source_build_sum, __source_build_patches.results | map(attribute='stat.checksum'),
           source_build_flags, source_build_directories, source_build_likeness, ansible_facts.distribution,
           ansible_facts.distribution_major_version, ansible_facts.architecture] | to_json | hash('sha256'))[:16] }}

- name: Read which recipe is installed
  ansible.builtin.shell:
    cmd: |
      for directory in {{ source_build_directories | map('quote') | join(' ') }}; do
        if [ -f "$directory/{{ __source_build_stamp }}" ]; then cat "$directory/{{ __source_build_stamp }}"
        elif [ -n "$(ls -A "$directory" 2>/dev/null)" ]; then echo foreign
        else echo absent; fi
      done
  register: __source_build_installed
  check_mode: false
  changed_when: false

- name: Leave a site's own installation alone
  ansible.builtin.fail:
    msg: >-
      {{ source_build_directories[__source_build_installed.stdout_lines.index('foreign')] }} holds files that this role
      did not install; move them away, or choose another prefix
  when: "'foreign' in __source_build_installed.stdout_lines"

- name: Note what this host needs
  ansible.builtin.set_fact:
    __source_build_needs: >-
      {{ '' if __source_build_installed.stdout_lines | unique == [__source_build_recipe] else __source_build_recipe }}
    source_build_changed: "{{ __source_build_installed.stdout_lines | unique != [__source_build_recipe] }}"
