---
galaxy_info:
  author: The Nodemend maintainers
  description: Installs distribution packages for the other roles
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
