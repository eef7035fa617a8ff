---
- name: Build BLCR for the running kernel
  ansible.builtin.include_role:
    name: nodemend.hpc.source_build
  vars:
    source_build_name: blcr-{{ __blcr_version }}
    source_build_tarball: "{{ __blcr_tarball }}"
    source_build_sha256: "{{ __blcr_sha256 }}"
    source_build_patches: "{{ blcr_patches }}"
    source_build_flags: "{{ __blcr_flags + blcr_flags }}"
    source_build_directories: ["{{ blcr_prefix }}", "{{ __blcr_module_directory }}"]
    source_build_tools: "{{ __blcr_kernel_packages }}"
    source_build_likeness: ["{{ ansible_facts.kernel }}"]
    __blcr_flags:
      - --prefix={{ blcr_prefix }}
      - --libdir={{ blcr_prefix }}/lib
      - --with-linux=/lib/modules/{{ ansible_facts.kernel }}/build
      - --with-system-map={{ __blcr_system_map }}
      - --with-kmod-dir={{ __blcr_module_directory }}
      # The 32-bit library would need a second toolchain. The init script exits 0 when it fails.
      - --disable-multilib
      - --disable-init-script

- name: Tell later roles where BLCR is
  ansible.builtin.set_fact:
    blcr_installed_prefix: "{{ blcr_prefix }}"
    __blcr_replaced: "{{ source_build_changed }}"

# cr_run preloads its library by name alone.
- name: Let the linker find the libraries
  ansible.builtin.copy:
    dest: /etc/ld.so.conf.d/blcr.conf
    content: "{{ blcr_prefix }}/lib\n"
    mode: "0644"

- name: Put the commands on PATH
  ansible.builtin.file:
    path: /usr/local/bin/{{ item }}
    src: "{{ blcr_prefix }}/bin/{{ item }}"
    state: link
  loop: [cr_run, cr_checkpoint, cr_restart]
  when: not (ansible_check_mode and __blcr_replaced)

# Every time, since an earlier run may have stopped just before.
- name: Index the libraries and the modules
  ansible.builtin.shell:
    cmd: ldconfig && depmod
  changed_when: __blcr_replaced
