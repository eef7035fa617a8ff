---
- name: List Slurm's nodes
  ansible.builtin.command:
    argv: ["{{ slurm_bin_dir }}/sinfo", --all, --noheader, --Node, --format=%N]
  environment: "{{ __slurm_environment }}"
  register: __slurm_nodes
  run_once: true
  check_mode: false
  changed_when: false

# Slurm drains a node whose prolog is missing, and holds the job that met it.
- name: Refuse to name hooks that some of Slurm's nodes lack
  ansible.builtin.fail:
    msg: >-
      slurm.conf is unchanged, because this run has not installed the hooks on {{ __slurm_bare[:10] | join(', ') }}.
      Run once for all of Slurm's nodes, each with nodemend_scheduler set to slurm.
  vars:
    __slurm_hooked: >-
      {{ ansible_play_hosts | map('extract', hostvars) | selectattr('__nodemend_agent_from_slurm', 'defined')
         | map(attribute='__nodemend_agent_from_slurm') | map(attribute='slurm.node') }}
    __slurm_bare: "{{ __slurm_nodes.stdout_lines | difference(__slurm_hooked) | sort }}"
  loop: "{{ __slurm_hooks | list }}"
  run_once: true
  when: __slurm_drop_in == '' and __slurm_hooks[item] not in __slurm_running and __slurm_bare | length > 0

- name: Refuse to displace a script of the site's
  ansible.builtin.fail:
    msg: >-
      Slurm {{ __slurm_version }} takes one {{ item }}, and the site has {{ __slurm_site_scripts | first }}.
      Call {{ __slurm_hooks[item] }} from that script, and leave slurm_edit_conf off.
  loop: "{{ __slurm_hooks | list }}"
  when: __slurm_drop_in == '' and __slurm_site_scripts | length > 0 and __slurm_version is version('24.11', '<')

- name: Name the hooks in slurm.conf
  ansible.builtin.lineinfile:
    path: "{{ slurm_conf }}"
    line: "{{ item }}={{ __slurm_hooks[item] }}"
    backup: true
  loop: "{{ __slurm_hooks | list }}"
  when: __slurm_drop_in == ''
  # The hosts may share one file.
  throttle: 1
  notify: Have Slurm read its configuration
