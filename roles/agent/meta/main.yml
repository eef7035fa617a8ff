---
galaxy_info:
  author: The Nodemend maintainers
  description: Runs Nodemend's agent
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [bookworm, trixie]}
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: EL, versions: ["9"]}
dependencies:
  - role: nodemend.hpc.common
