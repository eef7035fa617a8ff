---
# `criu check` passes on kernels where every dump fails.
- name: Dump and restore a process
  ansible.builtin.script:
    cmd: prove.py
    executable: "{{ ansible_facts.python.executable }}"
  register: __criu_proof
  changed_when: false
  failed_when: false

- name: Say why CRIU does not work here
  ansible.builtin.fail:
    msg: >-
      CRIU does not work on Linux {{ ansible_facts.kernel }}: {{ __criu_proof.stdout_lines | select | last | default(__criu_proof.stderr) }};
      another may: set criu_from_source, or criu_package_files
  when: __criu_proof.rc != 0

- name: Tell the agent
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
    tasks_from: restart_agent.yml
  when: __criu_is_new
