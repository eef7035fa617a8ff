---
# Settings whose defaults depend on the host or on each other. Ansible reads defaults/ before it has any facts.
__openmpi_packages: "{{ openmpi_packages | default(__openmpi_platform.packages) }}"
__openmpi_tarball: "{{ openmpi_tarball | default(__openmpi_url) }}"
__openmpi_sha256: "{{ openmpi_sha256 | default(__openmpi_checksums[openmpi_version] | default('')) }}"
__openmpi_libraries: "{{ openmpi_libraries | default(__openmpi_platform.libraries[__openmpi_series.method]) }}"
__openmpi_tools: "{{ openmpi_tools | default(__openmpi_platform.tools) }}"
__openmpi_prefix: "{{ openmpi_prefix | default('/opt/openmpi/' ~ openmpi_version) }}"
__openmpi_modulefiles: "{{ openmpi_modulefiles | default(__openmpi_platform.modulefiles) }}"
__openmpi_blcr_prefix: "{{ openmpi_blcr_prefix | default(blcr_installed_prefix | default('/usr')) }}"

__openmpi_platform: "{{ __openmpi_platforms[ansible_facts.os_family] }}"
__openmpi_platforms:
  Debian:
    packages: [openmpi-bin, libopenmpi-dev]
    off_path: ""
    tools: [g++, gfortran, pkg-config]
    libraries:
      cr: []
      ulfm: [libevent-dev, libhwloc-dev, zlib1g-dev]
    modulefiles: /usr/share/modules/modulefiles
  RedHat:
    packages: [openmpi, openmpi-devel]
    off_path: /usr/lib64/openmpi/bin
    tools: [gcc-c++, gcc-gfortran, pkgconfig]
    libraries:
      cr: []
      ulfm: [libevent-devel, hwloc-devel, zlib-devel]
    modulefiles: /etc/modulefiles

__openmpi_minor: "{{ (openmpi_version | string).split('.')[:2] | join('.') }}"
__openmpi_url: https://download.open-mpi.org/release/open-mpi/v{{ __openmpi_minor }}/openmpi-{{ openmpi_version }}.tar.bz2
__openmpi_checksums:
  1.6.5: fe37bab89b5ef234e0ac82dc798282c2ab08900bf564a1ec27239d3f1ad1fc85

__openmpi_series: "{{ __openmpi_all_series['5' if __openmpi_minor is match('5[.]') else __openmpi_minor] }}"
__openmpi_all_series:
  # The option was renamed within this series, and configure skips the name that it does not know.
  "1.5": {method: cr, flags: [--enable-mpi-threads, --enable-opal-multi-threads]}
  "1.6": {method: cr, flags: [--enable-opal-multi-threads]}
  "5": {method: ulfm, flags: []}

__openmpi_method: "{{ __openmpi_methods[__openmpi_series.method] }}"
__openmpi_methods:
  cr:
    flags:
      - --with-ft=cr
      - --enable-ft-thread
      - --with-blcr={{ __openmpi_blcr_prefix }}
      - --with-blcr-libdir={{ __openmpi_libcr.files[0].path | default(__openmpi_blcr_prefix ~ '/lib/') | dirname }}
      - --enable-mpirun-prefix-by-default
    info: []
    proofs: ['FT Checkpoint support: yes +\(checkpoint thread: yes\)', "MCA crs: blcr "]
  ulfm:
    flags: [--with-ft=ulfm, --enable-prte-prefix-by-default]
    info: [--parsable]
    proofs: ["options:ft_mpi_support:yes"]
