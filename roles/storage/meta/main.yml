---
galaxy_info:
  author: The Nodemend maintainers
  description: Provides job storage on BTRFS and shares it over NFS
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
dependencies: []
