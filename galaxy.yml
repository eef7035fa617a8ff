---
namespace: nodemend
name: hpc
version: 0.1.0
readme: README.md
authors:
  - The Nodemend maintainers
description: Provisions an HPC cluster that repairs its own nodes and keeps its jobs alive
license:
  - GPL-3.0-or-later
tags: [infrastructure, linux, monitoring, hpc]
build_ignore:
  - .*
  - "*.tar.gz"
  - "*__pycache__*"
  - ansible.cfg
  - build
  - dist
  - extensions
  - library
  - Makefile
  - tests
