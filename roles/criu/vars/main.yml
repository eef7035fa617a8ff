---
# What the agent builds a job's private network and its private layers with.
__criu_tools:
  Debian: [iproute2, nftables, util-linux, e2fsprogs]
  RedHat: [iproute, nftables, util-linux, e2fsprogs]
__criu_is_new: "{{ 'nftables' in packages_installed | default([]) or __criu_installed | default({}) is changed }}"
__criu_directory: /var/cache/nodemend-criu
__criu_copies: "{{ criu_package_files | map('basename') | map('regex_replace', '^', __criu_directory ~ '/') }}"
__criu_installers:
  Debian: [apt-get, install, --yes, --no-remove, --no-install-recommends, --allow-downgrades]
  RedHat: [dnf, install, --assumeyes]
