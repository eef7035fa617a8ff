---
galaxy_info:
  author: The Nodemend maintainers
  description: Installs and loads BLCR's kernel modules, and proves them
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
