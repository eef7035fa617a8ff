---
- name: Check that there is a build to install
  ansible.builtin.assert:
    that: __source_build_result is file
    fail_msg: "{{ source_build_name }} failed to build on a host like this one; see that host's error above"
    quiet: true

- name: Make a directory for the copy
  ansible.builtin.tempfile:
    state: directory
    path: /usr/src
    prefix: "{{ source_build_name }}."
  register: __source_build_copy

- name: Copy and install
  block:
    - name: Copy the build
      ansible.builtin.unarchive:
        src: "{{ __source_build_result }}"
        dest: "{{ __source_build_copy.path }}"

    - name: Put each directory in place
      ansible.builtin.script:
        cmd: >-
          swap.sh {{ [__source_build_copy.path ~ item, item, __source_build_stamp, __source_build_recipe]
                     | map('quote') | join(' ') }}
        executable: /bin/sh
      loop: "{{ source_build_directories }}"
  always:
    - name: Remove the copy
      ansible.builtin.file:
        path: "{{ __source_build_copy.path }}"
        state: absent
