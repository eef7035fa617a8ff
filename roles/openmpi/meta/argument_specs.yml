---
argument_specs:
  main:
    short_description: Install Open MPI from packages, or build it with fault tolerance
    description: A build is made once for each kind of host, and again only when its version, patches or flags change.
    options:
      openmpi_version:
        description: The release to build, 1.5 to 1.6.5 with BLCR or 5.x with ULFM. Without it, packages are installed.
        type: str
        default: ""
      openmpi_packages:
        description: The packages, where there is no version. By default the distribution's, with the compiler wrappers.
        type: list
        elements: str
      openmpi_tarball:
        description: A URL, or a file on the controller. By default the release at download.open-mpi.org.
        type: str
      openmpi_sha256:
        description: The tarball's checksum. The role knows that of 1.6.5.
        type: str
      openmpi_patches:
        description: Files on the controller, applied in order with C(patch -p1).
        type: list
        elements: str
        default: []
      openmpi_flags:
        description: Further arguments for C(configure). They come last, so they override the role's.
        type: list
        elements: str
        default: []
      openmpi_libraries:
        description: Packages that the build links with, installed on every host. By default libevent, hwloc and zlib for 5.x.
        type: list
        elements: str
      openmpi_tools:
        description: Packages for the building host alone. By default the C++ and Fortran compilers and pkg-config.
        type: list
        elements: str
      openmpi_prefix:
        description: Where the build goes. By default C(/opt/openmpi/VERSION).
        type: str
      openmpi_modulefiles:
        description: Where the module file C(openmpi/VERSION) goes. By default the directory of Environment Modules.
        type: str
      openmpi_blcr_prefix:
        description: Where BLCR is. By default where the role C(blcr) has put it, or else C(/usr).
        type: str
