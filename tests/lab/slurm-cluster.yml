---
# Extra variables for inventories/lab: Slurm schedules all three nodes, with its default timeouts and scheduler.
nodemend_scheduler: slurm
slurm_edit_conf: true
site_slurm_hosts: all
site_slurm_base:
  # Slurm's cgroup plugins need a kernel with cgroup v2 alone, so they are tested in the virtual machine.
  - ProctrackType=proctrack/linuxproc
  - TaskPlugin=task/none
  - SelectTypeParameters=CR_CPU
  - MpiDefault=pmix
  - PreemptType=preempt/partition_prio
  - PreemptMode=REQUEUE
  - NodeName=n[1-3] CPUs=4
  - PartitionName=main Nodes=n[1-3] Default=YES
  - PartitionName=urgent Nodes=n[1-3] PriorityTier=2 PreemptMode=OFF
