---
openmpi_version: ""
openmpi_patches: []
openmpi_flags: []
