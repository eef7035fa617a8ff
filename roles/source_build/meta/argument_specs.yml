---
argument_specs:
  main:
    short_description: Build a tarball once, and install the result on all like hosts
    description:
      - The roles C(openmpi), C(blcr) and C(criu) include this one. A site sets only the cache and the timeout.
      - Hosts are alike when distribution, release, architecture and O(source_build_likeness) agree.
    options:
      source_build_name:
        description: Names the build in messages and in the cache.
        type: str
        required: true
      source_build_tarball:
        description: A URL, which the controller downloads, or a file on the controller.
        type: str
        required: true
      source_build_sha256:
        description: The tarball's checksum.
        type: str
        required: true
      source_build_patches:
        description: Files on the controller, applied in order with C(patch -p1).
        type: list
        elements: str
        default: []
      source_build_flags:
        description: The arguments of C(configure) or, where there is none, of one C(make) that builds and installs.
        type: list
        elements: str
        required: true
      source_build_directories:
        description: What the build installs. Each directory belongs to it alone, and is replaced whole.
        type: list
        elements: str
        required: true
      source_build_tools:
        description: Packages that only the building host needs, besides a C compiler and make.
        type: list
        elements: str
        default: []
      source_build_likeness:
        description: Anything else that the result depends on, such as the kernel.
        type: list
        elements: str
        default: []
      source_build_cache:
        description: Where the controller keeps downloads and finished builds.
        type: str
        default: ~/.cache/nodemend/builds
      source_build_timeout:
        description: Seconds that a build may take.
        type: int
        default: 14400
