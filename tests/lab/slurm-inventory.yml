---
# Laid over inventories/lab: Slurm schedules n1 and n2, and the built-in queue keeps n3.
all:
  vars:
    slurm_edit_conf: true
  hosts:
    n[1:2]:
      nodemend_scheduler: slurm
