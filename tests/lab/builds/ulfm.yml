---
# Open MPI 5 from Debian's source package, with only the components that the test program needs.
- name: Build Open MPI with ULFM
  hosts: nodemend_compute
  become: true
  roles:
    - role: nodemend.hpc.openmpi
      openmpi_version: 5.0.7
      openmpi_sha256: 97f10c04e9b9a1771db3fd005009e4c07afa3ce739f940e41eb0fc7397cb9473
      openmpi_tools: [g++, pkgconf]
      openmpi_libraries: [libevent-dev, libhwloc-dev, libpmix-dev, zlib1g-dev]
      openmpi_flags:
        - CFLAGS=-O0 -pipe
        - --with-pmix=external
        - --disable-dependency-tracking
        - --disable-mpi-fortran
        - --disable-oshmem
        - --disable-sphinx
        - --disable-io-romio
        - --disable-io-ompio
        - --without-ofi
        - --without-ucx
        - >-
          --enable-mca-no-build=coll-adapt,coll-han,coll-monitoring,coll-sm,coll-sync,coll-tuned,op-avx,osc-monitoring,osc-rdma,pml-cm,pml-monitoring,topo-treematch
