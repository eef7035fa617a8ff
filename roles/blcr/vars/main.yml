---
# Settings whose defaults depend on the host or on each other. Ansible reads defaults/ before it has any facts.
__blcr_version: "{{ blcr_version | default(__blcr_fitting[0].version | default(__blcr_releases[-1].version)) }}"
__blcr_tarball: "{{ blcr_tarball | default(__blcr_release.url | default('')) }}"
__blcr_sha256: "{{ blcr_sha256 | default(__blcr_release.sha256 | default('')) }}"
__blcr_newest_kernel: "{{ blcr_newest_kernel | default((__blcr_release or __blcr_releases[-1]).newest_kernel | join('.')) }}"
__blcr_kernel_packages: "{{ blcr_kernel_packages | default(__blcr_headers[ansible_facts.os_family]) }}"
__blcr_system_map: "{{ blcr_system_map | default('/boot/System.map-' ~ ansible_facts.kernel) }}"

# Oldest first. The first that runs on the kernel is taken, since the last is a beta.
__blcr_releases:
  - version: 0.8.5
    newest_kernel: [3, 7, 1]
    url: https://crd.lbl.gov/assets/Uploads/FTG/Projects/CheckpointRestart/downloads/blcr-0.8.5.tar.gz
    sha256: 60c969b3870c793c3f4af7241a0418b5a97e4bd954d316ed2de1e4e56c024805
  - version: 0.8.6_b4
    newest_kernel: [3, 17]
    url: https://upc-bugs.lbl.gov/blcr-dist/blcr-0.8.6_b4.tar.gz
    sha256: 41d421e7a3a5e378bd769dcbd255434d66f4ddeb5f8b629814a9cc6a1b6c6fa8
__blcr_release: "{{ __blcr_releases | selectattr('version', 'eq', __blcr_version) | first | default({}) }}"

__blcr_kernel: "{{ (ansible_facts.kernel | regex_search('^[0-9]+([.][0-9]+){1,2}')).split('.') | map('int') }}"
__blcr_fitting: "{{ __blcr_releases | selectattr('newest_kernel', 'ge', __blcr_kernel) }}"
__blcr_limit: "{{ (__blcr_newest_kernel | string).split('.') | map('int') }}"
__blcr_supports_kernel: "{{ __blcr_kernel[: __blcr_limit | length] <= __blcr_limit }}"

__blcr_modules: [blcr_imports, blcr]
__blcr_module_directory: /lib/modules/{{ ansible_facts.kernel }}/extra/blcr
__blcr_headers:
  Debian: ["linux-headers-{{ ansible_facts.kernel }}"]
  RedHat: ["kernel-devel-{{ ansible_facts.kernel }}"]
