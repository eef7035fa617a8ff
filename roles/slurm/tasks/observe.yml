---
- name: Look for slurm.conf
  ansible.builtin.stat:
    path: "{{ slurm_conf }}"
    follow: true
    get_checksum: false
  register: __slurm_conf

- name: Read the running configuration
  ansible.builtin.command:
    argv: ["{{ slurm_bin_dir }}/scontrol", show, config]
  environment: "{{ __slurm_environment }}"
  register: __slurm_config
  when: __slurm_is_node or (slurm_edit_conf | bool and __slurm_conf.stat.exists)
  check_mode: false
  changed_when: false
  failed_when: false
