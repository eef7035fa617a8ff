---
# The certificate authority lives and dies with the lab's hosts.
nodemend_authority_dir: /var/lib/nodemend-lab/disk/live/controller/authority
nodemend_cache_dir: /var/lib/nodemend-lab/cache
nodemend_scratch_dir: /scratch/nodemend
nodemend_slots: 4
