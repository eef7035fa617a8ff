---
- name: Have Slurm read its configuration
  ansible.builtin.command:
    argv: ["{{ slurm_bin_dir }}/scontrol", reconfigure]
  environment: "{{ __slurm_environment }}"
  run_once: true
  changed_when: true
