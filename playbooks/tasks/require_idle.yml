---
- name: Look for running jobs
  nodemend.hpc.orphans:
    agent_state_dir: "{{ __nodemend_repair_agent_state }}"
  check_mode: true
  diff: false
  changed_when: false
  ignore_unreachable: "{{ __nodemend_may_be_dead | default(false) }}"
  register: __nodemend_busy

- name: Require that no job is running
  ansible.builtin.assert:
    that: not __nodemend_users_jobs
    fail_msg: "Job {{ __nodemend_users_jobs | join(', ') }} is running. Drain the node and wait, or pass -e nodemend_force=true."
    quiet: true
  vars:
    # The agent's own test jobs have ids of sixteen digits.
    __nodemend_users_jobs: "{{ __nodemend_busy.running_jobs | default([]) | reject('match', '[0-9]{16}') }}"
