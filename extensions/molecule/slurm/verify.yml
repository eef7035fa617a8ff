---
- name: Run one of Slurm's jobs
  hosts: n1
  gather_facts: false
  tasks:
    - name: Run it, and wait for the site's own prolog and epilog
      ansible.builtin.shell:
        cmd: |
          set -e
          job=$(timeout 60 runuser -u alice -- srun --nodelist=n1 --chdir=/ printenv SLURM_JOB_ID)
          timeout 60 sh -c "until grep -qx 'epilog_slurmd $job' /run/site-scripts; do sleep 0.1; done"
          grep -qx "prolog_slurmd $job" /run/site-scripts
      changed_when: true

    - name: Read Slurm's running configuration
      ansible.builtin.command: scontrol show config
      register: running
      changed_when: false

    - name: Look in the site's directory of epilogs
      ansible.builtin.stat:
        path: /etc/slurm/epilog.d/nodemend.sh
      register: drop_in

    - name: Expect the prolog in slurm.conf, and the epilog only in that directory
      ansible.builtin.assert:
        that:
          - "'/usr/local/sbin/nodemend-prolog' in running.stdout"
          - "'/usr/local/sbin/nodemend-epilog' not in running.stdout"
          - drop_in.stat.lnk_target == '/usr/local/sbin/nodemend-epilog'
