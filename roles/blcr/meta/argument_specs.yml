---
argument_specs:
  main:
    short_description: Install and load BLCR's kernel modules, and prove them with a checkpoint and a restart
    description:
      - For Linux up to 3.17. On a newer kernel it changes nothing, and names the role C(criu).
      - A build belongs to one kernel. Run the role again after booting another.
    options:
      blcr_packages:
        description: Packages that hold the modules, commands and development files. Without any, BLCR is built.
        type: list
        elements: str
        default: []
      blcr_version:
        description: The release to build. By default 0.8.5 up to Linux 3.7.1, and 0.8.6_b4 after.
        type: str
      blcr_tarball:
        description: A URL, or a file on the controller. By default the release at lbl.gov.
        type: str
      blcr_sha256:
        description: The tarball's checksum. The role knows those of the two releases.
        type: str
      blcr_patches:
        description: Files on the controller, applied in order with C(patch -p1).
        type: list
        elements: str
        default: []
      blcr_flags:
        description: Further arguments for C(configure). They come last, so they override the role's.
        type: list
        elements: str
        default: []
      blcr_newest_kernel:
        description: The newest Linux that the source supports, in quotes, for a fork that goes further than its release.
        type: str
      blcr_prefix:
        description: Where a build's commands and libraries go.
        type: str
        default: /opt/blcr
      blcr_kernel_packages:
        description: What the building host needs of the running kernel. By default its headers package.
        type: list
        elements: str
      blcr_system_map:
        description: The running kernel's symbol table. By default the one in C(/boot).
        type: str
