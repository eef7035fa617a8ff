---
galaxy_info:
  author: The Nodemend maintainers
  description: Installs Open MPI from packages, or builds it with fault tolerance
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
