---
- name: Ask for this host's name in Slurm
  ansible.builtin.command:
    argv: ["{{ slurm_bin_dir }}/scontrol", show, aliases]
  environment: "{{ __slurm_environment }}"
  register: __slurm_aliases
  when: not (slurm_node_name or __slurm_is_image)
  check_mode: false
  changed_when: false
  failed_when: false

- name: Refuse a host whose name in Slurm is not known
  ansible.builtin.fail:
    msg: Slurm knows no single node with this host's name. Set slurm_node_name to its NodeName.
  when: not __slurm_is_image and (slurm_node_name or __slurm_aliases.stdout).split() | length != 1

- name: Install the prolog and the epilog
  ansible.builtin.template:
    src: hook.sh.j2
    dest: "{{ __slurm_hooks[item] }}"
    owner: root
    group: root
    mode: "0755"
  loop: "{{ __slurm_hooks | list }}"

- name: Link them into the site's directories of scripts
  ansible.builtin.file:
    src: "{{ __slurm_hooks[item] }}"
    dest: "{{ __slurm_drop_in }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
  loop: "{{ __slurm_hooks | list }}"
  when: __slurm_drop_in != '' and not nodemend_observe | default(false) | bool

- name: Say what Slurm still lacks
  ansible.builtin.debug:
    msg: >-
      Slurm does not name this {{ item | lower }}. Add {{ item }}={{ __slurm_hooks[item] }} to slurm.conf, call it from
      the site's own script, or set slurm_edit_conf. Sick nodes are drained even without it.
  loop: "{{ __slurm_hooks | list }}"
  when: not slurm_edit_conf | bool and __slurm_drop_in == '' and __slurm_hooks[item] not in __slurm_running

- name: Tell the agent about Slurm
  ansible.builtin.set_fact:
    __nodemend_agent_from_slurm:  # noqa: var-naming[no-role-prefix]
      slurm:
        node: "{{ '' if __slurm_is_image else slurm_node_name or __slurm_aliases.stdout | trim }}"
        bin_dir: "{{ slurm_bin_dir }}"
        environment: "{{ __slurm_environment }}"
      checks: "{{ __slurm_slurmd | combine(__slurm_munge if 'auth/munge' in __slurm_config.stdout else {}) }}"
  vars:
    __slurm_slurmd: {slurmd: {kind: service, unit: slurmd}}
    __slurm_munge: {munge: {kind: service, unit: munge}}
