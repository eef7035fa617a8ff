---
galaxy_info:
  author: The Nodemend maintainers
  description: Checks a host and installs Nodemend's code on it
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - {name: Debian, versions: [bookworm, trixie]}
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: EL, versions: ["9"]}
