---
# An agent finds out what its node can do when it starts. Its jobs go on running.
- name: Let a running agent see what was installed # noqa: command-instead-of-module
  ansible.builtin.command:
    argv: [systemctl, try-restart, nodemend-agent.service]
  register: __packages_restart
  changed_when: __packages_restart.rc == 0
  failed_when: __packages_restart.rc not in [0, 5]
