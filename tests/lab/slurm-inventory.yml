---
# Laid over inventories/lab: Slurm schedules n1 and n2, and the built-in queue keeps n3.
all:
  vars:
    slurm_edit_conf: true
    nodemend_purge: [{path: /scratch/cache, older_than: 0s}]
  hosts:
    n[1:2]:
      nodemend_scheduler: slurm
