---
- name: Create it on the first server  # noqa: run-once[task]
  ansible.builtin.user: &user
    name: nodemend-server
    system: true
    home: "{{ nodemend_state_dir }}/server"
    create_home: false
    shell: /usr/sbin/nologin
  delegate_to: "{{ __nodemend_server }}"
  run_once: true
  register: __nodemend_server_account

- name: Create it with that id on the others
  ansible.builtin.user:
    <<: *user
    uid: "{{ __nodemend_server_account.uid }}"
