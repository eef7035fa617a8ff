---
# The lab's kernel has no NFS. Its hosts share one BTRFS through bind mounts.
storage_share: existing
nodemend_openmpi: true
