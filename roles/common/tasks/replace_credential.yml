---
# The server accepts both credentials while the host changes over.
- name: Make the next credential
  nodemend.hpc.credential:
    path: "{{ nodemend_config_dir }}/{{ __nodemend_caller.daemon }}.credential"
    owner: "{{ __nodemend_caller.owner }}"
    state: prepared
  register: __nodemend_next

- name: Note the next credential
  ansible.builtin.set_fact:
    __nodemend_grant: "{{ __nodemend_grant | combine({'sha256': __nodemend_next.sha256 | default('')}) }}"

- name: Have the server accept the next credentials  # noqa: run-once[task]
  ansible.builtin.command:
    argv: "{{ __nodemend_server_command + ['grant', __nodemend_server_config] }}"
    stdin: "{{ __nodemend_grants | map('combine', {'keep': true}) | to_json }}"
  delegate_to: "{{ __nodemend_server }}"
  run_once: true
  changed_when: true

- name: Put the next credential to use
  nodemend.hpc.credential:
    path: "{{ nodemend_config_dir }}/{{ __nodemend_caller.daemon }}.credential"
    state: live

- name: Have the server forget the earlier credentials  # noqa: run-once[task]
  ansible.builtin.command:
    argv: "{{ __nodemend_server_command + ['grant', __nodemend_server_config] }}"
    stdin: "{{ __nodemend_grants | to_json }}"
  delegate_to: "{{ __nodemend_server }}"
  run_once: true
  changed_when: true
