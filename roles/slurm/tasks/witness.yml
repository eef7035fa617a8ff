---
- name: Look for Slurm's commands
  ansible.builtin.stat:
    path: "{{ slurm_bin_dir }}/squeue"
    get_checksum: false
  register: __slurm_squeue

- name: Tell the agent how to confirm the jobs of Slurm's nodes
  ansible.builtin.set_fact:
    __nodemend_agent_from_witness:  # noqa: var-naming[no-role-prefix]
      slurm:
        bin_dir: "{{ slurm_bin_dir }}"
        environment: "{{ __slurm_environment }}"
      witness:
        slurm_names: "{{ dict(__slurm_renamed | zip(__slurm_renamed | map('extract', hostvars, 'slurm_node_name') | map('string'))) }}"
  vars:
    __slurm_renamed: >-
      {{ groups.nodemend_compute | default([]) | map('extract', hostvars)
         | selectattr('slurm_node_name', 'defined') | selectattr('slurm_node_name')
         | map(attribute='inventory_hostname') | list }}
  when: __slurm_squeue.stat.exists
