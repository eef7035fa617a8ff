---
# Gives the daemon in __nodemend_caller (daemon, name, duties, owner) a credential that the server knows.
- name: Note the present credential
  ansible.builtin.set_fact:
    __nodemend_grant:
      name: "{{ __nodemend_caller.name }}"
      duties: "{{ __nodemend_caller.duties }}"
      sha256: "{{ __nodemend_host.credentials[__nodemend_caller.daemon] | default('0' * 64) }}"

- name: Ask the server which credentials it does not know  # noqa: run-once[task]
  ansible.builtin.command:
    argv: "{{ __nodemend_server_command + ['grant', '--check', __nodemend_server_config] }}"
    stdin: "{{ __nodemend_grants | to_json }}"
    removes: "{{ __nodemend_server_command | last }}"
  delegate_to: "{{ __nodemend_server }}"
  run_once: true
  check_mode: false
  changed_when: false
  ignore_unreachable: true
  register: __nodemend_unknown

# A secret that the server does not know may have been revoked, so it is replaced and never granted again.
- name: Replace the credential
  ansible.builtin.include_tasks: replace_credential.yml
  when: >-
    __nodemend_rotate | default(false)
    or __nodemend_caller.daemon not in __nodemend_host.credentials
    or __nodemend_caller.name | to_json in __nodemend_unknown.stdout | default('')
