---
galaxy_info:
  author: The Nodemend maintainers
  description: Installs CRIU and proves it with a dump and a restore
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
