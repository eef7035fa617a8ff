---
- name: Get the source
  ansible.builtin.import_tasks: tarball.yml

- name: Install the build tools
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ __source_build_tools[ansible_facts.os_family] + source_build_tools }}"

# Not in /tmp, which many sites mount noexec.
- name: Make a directory to build in
  ansible.builtin.tempfile:
    state: directory
    path: /usr/src
    prefix: "{{ source_build_name }}."
  register: __source_build_work

- name: Send the source, the patches and the script
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ __source_build_work.path }}/{{ (['build.sh', 'tarball'][index] | default('%04d.patch' % index)) }}"
    mode: "0600"
  loop: "{{ ['build.sh', __source_build_source] + source_build_patches | map('expanduser') }}"
  loop_control:
    index_var: index

# Asynchronous, so that the build outlasts an SSH connection that a firewall drops for being idle.
- name: Configure, compile and stage {{ source_build_name }}
  ansible.builtin.command:
    argv: "{{ ['sh', 'build.sh'] + source_build_flags }}"
    chdir: "{{ __source_build_work.path }}"
    expand_argument_vars: false
  async: "{{ source_build_timeout }}"
  poll: 2
  changed_when: true

- name: Bring the result to the controller
  ansible.builtin.fetch:
    src: "{{ __source_build_work.path }}/result.tar.gz"
    dest: "{{ __source_build_result }}.part"
    flat: true

- name: Put it in the cache, now that it is whole
  ansible.builtin.command:
    argv: [mv, "{{ __source_build_result }}.part", "{{ __source_build_result }}"]
  changed_when: true
  delegate_to: localhost
  become: false

- name: Remove the directory of the build
  ansible.builtin.file:
    path: "{{ __source_build_work.path }}"
    state: absent
