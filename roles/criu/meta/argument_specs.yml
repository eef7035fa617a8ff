---
argument_specs:
  main:
    short_description: Install CRIU, and prove it with a real dump and restore
    description: The role fails on a host where the proof does. In C(site.yml) that host then goes on without CRIU.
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
