---
blcr_packages: []
blcr_patches: []
blcr_flags: []
blcr_prefix: /opt/blcr
