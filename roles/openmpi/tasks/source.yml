---
- name: Check that this version has fault tolerance
  ansible.builtin.assert:
    that: openmpi_version | string is match('(1[.][56]([.][0-9]+)?|5[.][0-9]+[.][0-9]+)([a-z]+[0-9]*)?$')
    fail_msg: >-
      openmpi_version is {{ openmpi_version }}; give a release from 1.5 to 1.6.5 (checkpoints with BLCR) or one like
      5.0.7 (ULFM), or leave it out for the distribution's package
    quiet: true

- name: Find BLCR
  when: __openmpi_series.method == 'cr'
  block:
    - name: Look for BLCR's library
      ansible.builtin.find:
        paths: "{{ ['/lib64', '/lib'] | map('regex_replace', '^', __openmpi_blcr_prefix) }}"
        patterns: libcr.so
        file_type: any
      register: __openmpi_libcr

    - name: Check that BLCR is there
      ansible.builtin.assert:
        that: __openmpi_libcr.matched > 0 or ansible_check_mode
        fail_msg: >-
          Open MPI {{ openmpi_version }} needs BLCR, and {{ __openmpi_blcr_prefix }} has no lib/libcr.so; run the blcr
          role first, or set openmpi_blcr_prefix
        quiet: true

- name: Install the libraries that the build links with
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
  vars:
    packages_wanted: "{{ __openmpi_libraries }}"

- name: Build Open MPI
  ansible.builtin.include_role:
    name: nodemend.hpc.source_build
  vars:
    source_build_name: openmpi-{{ openmpi_version }}
    source_build_tarball: "{{ __openmpi_tarball }}"
    source_build_sha256: "{{ __openmpi_sha256 }}"
    source_build_patches: "{{ openmpi_patches }}"
    source_build_flags: "{{ ['--prefix=' ~ __openmpi_prefix] + __openmpi_method.flags + __openmpi_series.flags + openmpi_flags }}"
    source_build_directories: ["{{ __openmpi_prefix }}"]
    source_build_tools: "{{ __openmpi_tools }}"

- name: Verify the build
  when: not (ansible_check_mode and source_build_changed)
  block:
    - name: Ask ompi_info
      ansible.builtin.command:
        argv: "{{ [__openmpi_prefix ~ '/bin/ompi_info'] + __openmpi_method.info }}"
      register: __openmpi_info
      check_mode: false
      changed_when: false

    - name: Check that it has fault tolerance
      ansible.builtin.assert:
        that: __openmpi_info.stdout is search(item)
        fail_msg: >-
          {{ __openmpi_prefix }} was built without fault tolerance: ompi_info prints nothing like '{{ item }}';
          check openmpi_flags
        quiet: true
      loop: "{{ __openmpi_method.proofs }}"

- name: Make the directory of the module file
  ansible.builtin.file:
    path: "{{ __openmpi_modulefiles }}/openmpi"
    state: directory
    mode: "0755"

- name: Write the module file
  ansible.builtin.template:
    src: modulefile.j2
    dest: "{{ __openmpi_modulefiles }}/openmpi/{{ openmpi_version }}"
    mode: "0644"
