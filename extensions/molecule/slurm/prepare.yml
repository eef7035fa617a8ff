---
- name: Install Slurm as a site would have it, with a prolog and an epilog directory of its own
  hosts: "{{ site_slurm_hosts | default('head,n1,n2') }}"
  gather_facts: false
  vars:
    site_slurm_plain:
      # Without cgroups, a daemon that detaches escapes Slurm.
      - ProctrackType=proctrack/linuxproc
      - TaskPlugin=task/none
      - SelectTypeParameters=CR_CPU
      - SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
      - NodeName=n[1-2] CPUs=4
      - PartitionName=main Nodes=n[1-2] Default=YES
    site_slurm_lines:
      - Prolog=/etc/slurm/site-prolog
      - Epilog=/etc/slurm/epilog.d/*.sh
    site_slurm_controller: "{{ groups.nodemend_server | first }}"
    site_slurm_daemon: >-
      {{ 'slurmctld' if inventory_hostname == site_slurm_controller else '' }}
      {{ 'slurmd' if 'nodemend_compute' in group_names else '' }}
  tasks:
    - name: Install and start it  # noqa: command-instead-of-shell
      ansible.builtin.shell:
        cmd: "{{ lookup('ansible.builtin.template', 'install.sh.j2') }}"
        creates: /etc/slurm/slurm.conf
