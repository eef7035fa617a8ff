---
- name: Install Slurm as a site would have it, with a prolog and an epilog directory of its own
  hosts: "{{ site_slurm_hosts | default('head,n1,n2') }}"
  gather_facts: false
  vars:
    site_slurm_lines:
      - Prolog=/etc/slurm/site-prolog
      - Epilog=/etc/slurm/epilog.d/*.sh
    site_slurm_daemon: "{{ 'slurmctld' if inventory_hostname == 'head' else 'slurmd' }}"
  tasks:
    - name: Install and start it  # noqa: command-instead-of-shell
      ansible.builtin.shell:
        cmd: "{{ lookup('ansible.builtin.template', 'install.sh.j2') }}"
        creates: /etc/slurm/slurm.conf
