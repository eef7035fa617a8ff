---
__criu_oldest: "3.19"
__criu_prefix: /opt/nodemend-criu
__criu_seen: "{{ (__criu_offer.stdout_lines | select | last).split() + ['0'] }}"
__criu_way: >-
  {{ 'files' if criu_package_files
     else 'source' if criu_from_source | bool
     else 'packages' if __criu_offer is skipped
     else 'source' if __criu_seen[1] is version(__criu_oldest, '<')
     else 'packages' if __criu_seen[0] == 'offered' else 'nothing' }}

# The agent builds a job's private network and its private layers with the tools.
__criu_platform: "{{ __criu_platforms[ansible_facts.os_family] }}"
__criu_platforms:
  Debian:
    tools: [iproute2, nftables, util-linux, e2fsprogs]
    libraries: [libprotobuf-c1, libnl-3-200, libnet1]
    build_tools:
      [pkg-config, protobuf-compiler, protobuf-c-compiler, libprotobuf-dev, libprotobuf-c-dev, libnl-3-dev, libnet1-dev,
       libcap-dev, uuid-dev, libnftables-dev, libselinux1-dev]
  RedHat:
    tools: [iproute, nftables, util-linux, e2fsprogs]
    libraries: [protobuf-c, libnl3, libnet]
    build_tools:
      [pkgconfig, protobuf-compiler, protobuf-c-compiler, protobuf-devel, protobuf-c-devel, libnl3-devel, libnet-devel,
       libcap-devel, libuuid-devel, nftables-devel, libselinux-devel]
__criu_is_new: >-
  {{ 'nftables' in packages_installed | default([]) or __criu_installed | default({}) is changed
     or __criu_way == 'source' and source_build_changed }}
__criu_directory: /var/cache/nodemend-criu
__criu_copies: "{{ criu_package_files | map('basename') | map('regex_replace', '^', __criu_directory ~ '/') }}"
__criu_installers:
  Debian: [apt-get, install, --yes, --no-remove, --no-install-recommends, --allow-downgrades]
  RedHat: [dnf, install, --assumeyes]
