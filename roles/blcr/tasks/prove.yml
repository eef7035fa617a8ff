---
- name: Checkpoint and restart a process
  ansible.builtin.script:
    cmd: prove.py {{ (blcr_installed_prefix ~ '/bin') | quote }}
    executable: "{{ ansible_facts.python.executable }}"
  register: __blcr_proof
  changed_when: false
  failed_when: false

- name: Say why BLCR does not work here
  ansible.builtin.fail:
    msg: >-
      BLCR does not work on Linux {{ ansible_facts.kernel }}:
      {{ __blcr_proof.stdout_lines | select | last | default(__blcr_proof.stderr) }}
  when: __blcr_proof.rc != 0

- name: Tell the agent
  ansible.builtin.include_role:
    name: nodemend.hpc.packages
    tasks_from: restart_agent.yml
  when: __blcr_replaced
