---
- name: Know the platform
  ansible.builtin.import_role:
    name: nodemend.hpc.packages
    tasks_from: facts.yml

- name: Refuse a kernel that BLCR does not run on
  ansible.builtin.fail:
    msg: >-
      BLCR {{ __blcr_version }} runs on Linux up to {{ __blcr_newest_kernel }}, and this host has {{ ansible_facts.kernel }};
      use the role nodemend.hpc.criu here. Nothing was changed
  when: not __blcr_supports_kernel

- name: Refuse a processor that BLCR's releases do not support
  ansible.builtin.fail:
    msg: BLCR runs on x86 and x86-64, and this host is {{ ansible_facts.architecture }}. Nothing was changed
  when:
    - ansible_facts.architecture not in ['x86_64', 'i386']
    - not blcr_packages and __blcr_tarball == __blcr_release.url | default('')

- name: Refuse a release with no source
  ansible.builtin.fail:
    msg: >-
      blcr_version is {{ __blcr_version }}; choose from {{ __blcr_releases | map(attribute='version') | join(', ') }},
      or give blcr_tarball and blcr_sha256
  when: not blcr_packages and not __blcr_tarball
