---
- name: Build CRIU
  ansible.builtin.include_role:
    name: nodemend.hpc.source_build
  vars:
    source_build_name: criu
    source_build_tarball: "{{ criu_tarball }}"
    source_build_sha256: "{{ criu_sha256 }}"
    source_build_flags: [install-criu, "PREFIX={{ __criu_prefix }}", WERROR=0, NO_GNUTLS=1]
    source_build_directories: ["{{ __criu_prefix }}"]
    source_build_tools: "{{ __criu_platform.build_tools }}"

- name: Put it before any of the distribution's
  ansible.builtin.file:
    src: "{{ __criu_prefix }}/sbin/criu"
    dest: /usr/local/sbin/criu
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
