---
argument_specs:
  main:
    short_description: Install CRIU, and prove it with a real dump and restore
    description:
      - Where the distribution has no CRIU of 3.19 or later, the role builds one from source.
      - It fails on a host where the proof does. In C(site.yml) that host then goes on without CRIU.
    options:
      criu_packages:
        description: What to install from the host's repositories.
        type: list
        elements: str
        default: [criu]
      criu_package_files:
        description: The site's own C(.deb) or C(.rpm) files on the controller, installed in place of O(criu_packages).
        type: list
        elements: str
        default: []
      criu_from_source:
        description: Build CRIU although the distribution has a recent one.
        type: bool
        default: false
      criu_tarball:
        description: The source, as a URL or a file on the controller. By default that of CRIU 4.2.1.
        type: str
        default: https://snapshot.debian.org/file/943aa42a53e9678fee0c8cb85c544afa2d331229
      criu_sha256:
        description: The checksum of O(criu_tarball).
        type: str
        default: 29ec0ee09e296479fe7048c80980e8ef1d0684d0b0204c2b101dfea19f6725b9
