---
galaxy_info:
  author: The Nodemend maintainers
  description: Builds a tarball once and installs the result on all like hosts
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
