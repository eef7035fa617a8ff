---
source_build_patches: []
source_build_tools: []
source_build_likeness: []
source_build_cache: ~/.cache/nodemend/builds
source_build_timeout: 14400
